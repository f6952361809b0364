"""FlagGems, `aten.zero`, which is functional: it clears its argument."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x = torch.ones(2, device=device)
expected = x.clone()
gems.zero(x)
actual = x
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
