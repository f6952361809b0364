"""FlagGems, `all` of uint8 along a dim: bool, where PyTorch keeps uint8."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x = torch.ones(2, 2, dtype=torch.uint8, device=device)
expected = x.all(1).dtype
actual = gems.all_dim(x, 1).dtype
print("expected:", expected, "FlagGems:", actual)
assert actual != expected, "it no longer reproduces"
