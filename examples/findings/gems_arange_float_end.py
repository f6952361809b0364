"""FlagGems, `arange(1.5)`: int64."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
expected = torch.arange(1.5).dtype
actual = gems.arange(1.5, device=device).dtype
print("expected:", expected, "FlagGems:", actual)
assert actual != expected, "it no longer reproduces"
