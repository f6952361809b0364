"""FlagGems, `upsample_nearest2d` to twice the width, with a scale of 2.2: it ignores that PyTorch doubles each pixel
then.
"""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x = torch.arange(3.0, device=device).view(1, 1, 1, 3)
expected = torch.ops.aten.upsample_nearest2d(x.cpu(), [1, 6], 1.0, 2.2).to(device)
actual = gems.upsample_nearest2d(x, [1, 6], 1.0, 2.2)
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
