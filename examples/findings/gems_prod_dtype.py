"""FlagGems, `prod` of int8 along a dim: it stays int8, and overflows."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x = torch.tensor([[100, 100]], dtype=torch.int8, device=device)
expected = x.prod(1)
actual = gems.prod_dim(x, 1)
print("expected:", expected, "FlagGems:", actual)
assert actual.tolist() != expected.tolist(), "it no longer reproduces"
