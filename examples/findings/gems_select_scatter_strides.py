"""FlagGems, `select_scatter` into a transposed tensor: the other elements change places."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x, source = torch.arange(6.0, device=device).view(3, 2).T, torch.zeros(2, device=device)
expected = x.select_scatter(source, 1, 0)
actual = gems.select_scatter(x, source, 1, 0)
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
