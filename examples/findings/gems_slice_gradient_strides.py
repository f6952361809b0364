"""FlagGems, The gradient of a slice, with a transposed upstream gradient: elements change places."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
upstream = torch.arange(6.0, device=device).view(3, 2).T
expected = torch.ops.aten.slice_backward(upstream, [2, 3], 1, 0, 3, 1)
actual = gems.slice_backward(upstream, [2, 3], 1, 0, 3, 1)
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
