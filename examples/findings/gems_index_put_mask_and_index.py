"""FlagGems, `x[mask, index] = values`: other elements are written."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x, values = torch.zeros(2, 1, device=device), torch.tensor([3.0, 4.0], device=device)
indices = [torch.tensor([True, True], device=device), torch.tensor([0], device=device)]
expected = x.index_put(indices, values)
actual = gems._index_put_impl_(x.clone(), indices, values, False)
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
