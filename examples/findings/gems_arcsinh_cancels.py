"""FlagGems, `arcsinh(-5000)`: minus infinity, since its formula cancels."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x = torch.tensor([-5000.0], device=device)
expected = x.arcsinh()
actual = gems.arcsinh(x)
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
