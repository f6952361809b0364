"""FlagGems, `upsample_nearest2d` with channels last: it reads the image as if it were contiguous."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x = torch.arange(8.0, device=device).view(1, 2, 2, 2).contiguous(memory_format=torch.channels_last)
expected = torch.ops.aten.upsample_nearest2d(x, [2, 2])
actual = gems.upsample_nearest2d(x, [2, 2])
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
