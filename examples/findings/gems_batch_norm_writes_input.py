"""FlagGems, `batch_norm` in training without running statistics: it updates its input in their place."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x = torch.arange(12.0, device=device).view(3, 2, 2)
expected = x.clone()
gems.batch_norm(x, None, None, None, None, True)
actual = x
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
