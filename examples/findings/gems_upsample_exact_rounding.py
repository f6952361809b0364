"""FlagGems, `interpolate` with `nearest-exact` from 2 elements to 5: the middle one comes from the wrong side."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x = torch.tensor([[[9.0, 5.0]]], device=device)
expected = torch.ops.aten._upsample_nearest_exact1d(x, [5])
actual = gems._upsample_nearest_exact1d(x, [5], None)
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
