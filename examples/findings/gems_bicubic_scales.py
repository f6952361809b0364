"""FlagGems, `upsample_bicubic2d` with scales: other values."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x = torch.tensor([[[[1.0, 2.0], [5.0, 9.0]]]], device=device)
expected = torch.ops.aten.upsample_bicubic2d(x, [1, 3], False, 0.7, 1.7)
actual = gems.upsample_bicubic2d(x, [1, 3], False, 0.7, 1.7)
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
