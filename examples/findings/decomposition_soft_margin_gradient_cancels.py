"""The gradient of `soft_margin_loss` at 20.

Eager: -2e-9. Its decomposition: zero.
"""

import torch
import torch._refs.nn.functional
from torch._decomp import decomposition_table

op = torch.ops.aten.soft_margin_loss_backward.default
arguments = torch.tensor(1.0), torch.tensor(20.0), torch.tensor(1.0), 0
eager, decomposed = op(*arguments), decomposition_table[op](*arguments)
print("eager:", eager, "decomposed:", decomposed)
assert not torch.allclose(decomposed, eager, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
