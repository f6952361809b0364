"""FlagGems, `x[index]` with a negative index: it reads before the tensor."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x, index = torch.arange(4.0, device=device)[1:], torch.tensor([-1], device=device)
expected = x[index]
actual = gems.index(x, [index])
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
