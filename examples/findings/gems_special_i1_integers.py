"""FlagGems, `special.i1` of integers: the result is cut to integers."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x = torch.tensor([3], device=device)
expected = torch.special.i1(x).dtype
actual = gems.special_i1(x).dtype
print("expected:", expected, "FlagGems:", actual)
assert actual != expected, "it no longer reproduces"
