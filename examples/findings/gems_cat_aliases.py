"""FlagGems, `cat([x])`: `x` itself, so a write to the result changes it."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x = torch.zeros(2, device=device)
expected = x.clone()
gems.cat([x]).add_(1)
actual = x
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
