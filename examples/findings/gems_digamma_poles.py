"""FlagGems, `digamma_(-3)`: a large number, and not NaN."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x = torch.tensor([-3.0], device=device)
expected = x.digamma()
actual = gems.digamma_(x.clone())
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
