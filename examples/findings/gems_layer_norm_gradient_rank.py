"""FlagGems, The gradient of `layer_norm` for an input of three dims: it takes the first dim for the number of rows."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x = torch.arange(12.0, device=device).view(2, 2, 3).sin()
weight, upstream = torch.ones(3, device=device), x.cos()
_, mean, rstd = torch.native_layer_norm(x, [3], weight, weight, 1e-5)
arguments = upstream, x, [3], mean, rstd, weight, weight, [True, False, False]
expected = torch.ops.aten.native_layer_norm_backward(*arguments)[0]
actual = gems.layer_norm_backward(*arguments)[0]
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
