"""`multi_margin_loss` of a 0-dim input, unreduced.

Eager: 0-dim. Its decomposition: shape [1].
"""

import torch
import torch._refs.nn.functional
from torch._decomp import decomposition_table

op = torch.ops.aten.multi_margin_loss.default
arguments = torch.tensor(0.0), torch.tensor(0), 1, 1, None, 0
eager, decomposed = op(*arguments), decomposition_table[op](*arguments)
print("eager:", eager, "decomposed:", decomposed)
assert decomposed.shape != eager.shape, "it no longer reproduces"
