"""FlagGems, `round` with an `out` of another size: it is not resized, and an empty one crashes the call."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x = torch.ones(1, device=device)
expected = torch.round(x, out=torch.zeros(2, device=device)).shape
actual = gems.round_out(x, out=torch.zeros(2, device=device)).shape
print("expected:", expected, "FlagGems:", actual)
assert actual != expected, "it no longer reproduces"
