"""FlagGems, `cross_entropy` with an ignored target: it reads the logit 100 places before the row, so a masked one
there gives NaN.
"""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x = torch.zeros(2, 128, device=device)
x[0, 28] = -torch.inf
target = torch.tensor([0, -100], device=device)
expected = torch.nn.functional.cross_entropy(x, target)
actual = gems.cross_entropy_loss(x, target)
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
