"""FlagGems, `dot` of a strided vector: it reads the vector as if it were contiguous."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x = torch.arange(4.0, device=device)[::2]
expected = torch.dot(x, x)
actual = gems.dot(x, x)
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
