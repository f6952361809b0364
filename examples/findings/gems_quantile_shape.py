"""FlagGems, `quantile` with a vector `q` of one element: the dim of `q` is lost."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x, q = torch.arange(4.0, device=device).view(4, 1), torch.tensor([0.25], device=device)
expected = torch.quantile(x, q, 0).shape
actual = gems.quantile(x, q, 0).shape
print("expected:", expected, "FlagGems:", actual)
assert actual != expected, "it no longer reproduces"
