"""FlagGems, `cumsum` with a transposed `out`: elements change places."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x, out = torch.arange(6.0, device=device).view(2, 3), torch.zeros(3, 2, device=device).T
gems.cumsum_out(x, 1, out=out)
expected = x.cumsum(1)
actual = out
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
