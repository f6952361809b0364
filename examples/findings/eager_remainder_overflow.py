"""`remainder` gives NaN where the quotient overflows, but only in a tensor long enough for the vector loop."""

import torch

short, long = (torch.remainder(torch.full((length,), 3e38), 0.3)[0] for length in (1, 64))
print(short, long)
assert long.isnan() and not short.isnan(), "it no longer reproduces"
