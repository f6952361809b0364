"""conch's `gemma_rms_norm` of a transposed tensor: it normalizes the columns."""

import torch
from triton_setup import device

# isort: split
from conch.ops.normalization.gemma_rms_norm import gemma_rms_norm

x = torch.tensor([[1.0, 2.0], [3.0, 9.0]], device=device).T
expected = torch.rms_norm(x, [2], eps=1e-6)
actual = gemma_rms_norm(x, torch.zeros(2, device=device), 1e-6)
print("expected:", expected, "conch:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
