"""FlagGems, `index_add` into a transposed tensor: other elements are written."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x, source = torch.zeros(2, 2, device=device).T, torch.tensor([[0.0, 0.0], [1.0, 0.0]], device=device)
index = torch.tensor([1, 0], device=device)
expected = x.index_add(0, index, source)
actual = gems.index_add(x, 0, index, source)
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
