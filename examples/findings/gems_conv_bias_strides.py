"""FlagGems, A convolution with a strided bias: it reads the bias as if it were contiguous."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x, weight = torch.zeros(1, 1, 2, 2, device=device), torch.zeros(2, 1, 1, 1, device=device)
bias = torch.arange(4.0, device=device)[::2]
expected = torch.conv2d(x, weight, bias)
actual = gems.conv2d(x, weight, bias)
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
