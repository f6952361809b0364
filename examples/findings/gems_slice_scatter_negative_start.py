"""FlagGems, `slice_scatter` from -1 with a step of 3: nothing is written."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x, source = torch.tensor([1.0, 2.0], device=device), torch.tensor([3.0], device=device)
expected = x.slice_scatter(source, 0, -1, None, 3)
actual = gems.slice_scatter(x, source, 0, -1, None, 3)
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
