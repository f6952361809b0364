"""FlagGems, `vector_norm` of order -1 along a dim: zero."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x = torch.tensor([[1.0, 2.0, 4.0], [1.0, 1.0, 1.0]], device=device)
expected = torch.linalg.vector_norm(x, -1, [1])
actual = gems.vector_norm(x, -1, [1])
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
