"""FlagGems, `addmm` with `beta=0` and NaN in its first argument: NaN, though that argument should be ignored."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x, ones = torch.full((2, 2), torch.nan, device=device), torch.ones(2, 2, device=device)
expected = torch.addmm(x, ones, ones, beta=0)
actual = gems.addmm(x, ones, ones, beta=0)
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
