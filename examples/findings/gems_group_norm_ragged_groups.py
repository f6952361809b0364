"""FlagGems, `group_norm` with three channels in a group: the next group's first channel counts too."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x = torch.arange(12.0, device=device).view(1, 6, 2)
expected = torch.group_norm(x, 2)
actual = gems.group_norm(x, None, None, 1, 6, 2, 2)[0]
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
