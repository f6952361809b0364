"""FlagGems, `vector_norm` of a float16 300: infinity, since it keeps the partial sums of squares in float16."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x = torch.tensor([300.0], dtype=torch.float16, device=device)
expected = torch.linalg.vector_norm(x)
actual = gems.vector_norm(x)
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
