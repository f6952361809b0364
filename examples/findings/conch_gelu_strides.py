"""conch's `gelu_tanh_and_mul` of a transposed tensor: wrong values. Its `silu_and_mul` refuses that layout."""

import torch
from triton_setup import device

# isort: split
from conch.ops.activation.gelu_tanh_and_mul import gelu_tanh_and_mul

x = torch.arange(8.0, device=device).view(4, 2).T
expected = torch.nn.functional.gelu(x[:, :2], approximate="tanh") * x[:, 2:]
actual = gelu_tanh_and_mul(x)
print("expected:", expected, "conch:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
