"""FlagGems, `native_layer_norm`: the mean and the deviation lose their dims."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x, weight = torch.ones(2, 2, 3, device=device), torch.ones(3, device=device)
expected = torch.native_layer_norm(x, [3], weight, weight, 1e-5)[1].shape
actual = gems.layer_norm(x, [3], weight, weight)[1].shape
print("expected:", expected, "FlagGems:", actual)
assert actual != expected, "it no longer reproduces"
