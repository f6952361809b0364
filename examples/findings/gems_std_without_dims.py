"""FlagGems, `std` with `dim=[]`: it reduces no dim, where PyTorch reduces all."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x = torch.arange(6.0, device=device).view(2, 3)
expected = torch.std(x, []).shape
actual = gems.std(x, []).shape
print("expected:", expected, "FlagGems:", actual)
assert actual != expected, "it no longer reproduces"
