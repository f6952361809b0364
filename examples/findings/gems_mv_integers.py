"""FlagGems, `mv` of int64 values above 2²⁴: they are rounded to float32."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x, one = torch.tensor([[2**24 + 1]], device=device), torch.tensor([1], device=device)
expected = torch.mv(x.cpu(), one.cpu())
actual = gems.mv(x, one)
print("expected:", expected, "FlagGems:", actual)
assert actual.tolist() != expected.tolist(), "it no longer reproduces"
