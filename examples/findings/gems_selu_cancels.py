"""FlagGems, `selu_(-1e-8)`: zero, since it subtracts 1 from an exponential."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x = torch.tensor([-1e-8], device=device)
expected = torch.selu(x)
actual = gems.selu_(x.clone())
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
