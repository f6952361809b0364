"""FlagGems, `x[::2].zero_()`: it clears the first half of `x`."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
expected, actual = torch.ones(2, 4, device=device)
expected[::2].zero_()
gems.zero_(actual[::2])
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
