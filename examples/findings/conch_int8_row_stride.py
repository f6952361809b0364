"""conch's `scaled_int8_quant` of a slice of wider rows: it reads the rows as if they were contiguous."""

import torch
from triton_setup import device

# isort: split
from conch.ops.quantization.int8 import scaled_int8_quant

x = torch.arange(8.0, device=device).view(2, 4)[:, :2]
expected = x.to(torch.int8)
actual = scaled_int8_quant(x, torch.ones(1, device=device))[0]
print("expected:", expected, "conch:", actual)
assert actual.tolist() != expected.tolist(), "it no longer reproduces"
