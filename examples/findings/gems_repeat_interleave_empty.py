"""FlagGems, `repeat_interleave` of an empty tensor without a dim: it is not flattened."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x, repeats = torch.zeros(3, 0, device=device), torch.zeros(0, dtype=torch.int64, device=device)
expected = x.repeat_interleave(repeats).shape
actual = gems.repeat_interleave_self_tensor(x, repeats).shape
print("expected:", expected, "FlagGems:", actual)
assert actual != expected, "it no longer reproduces"
