"""FlagGems, `index_select` with a strided index: it reads the index as if it were contiguous."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x, index = torch.arange(4.0, device=device), torch.arange(4, device=device)[::2]
expected = x.index_select(0, index)
actual = gems.index_select(x, 0, index)
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
