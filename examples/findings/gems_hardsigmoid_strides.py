"""FlagGems, `hardsigmoid` of a strided tensor: it reads the tensor as if it were contiguous."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x = torch.arange(4.0, device=device)[::2]
expected = torch.nn.functional.hardsigmoid(x)
actual = gems.hardsigmoid(x)
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
