"""FlagGems, `_weight_norm_interface` in float16: the norms are float16, and not float32."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
v, g = torch.ones(2, 2, device=device).half(), torch.ones(2, 1, device=device).half()
expected = torch._weight_norm_interface(v, g)[1].dtype
actual = gems.weight_norm_interface(v, g)[1].dtype
print("expected:", expected, "FlagGems:", actual)
assert actual != expected, "it no longer reproduces"
