"""`nll_loss` of one sample in a batch, unreduced.

Eager: shape [1]. Its decomposition: 0-dim.
"""

import torch
import torch._refs.nn.functional
from torch._decomp import decomposition_table

op = torch.ops.aten.nll_loss.default
arguments = torch.zeros(1, 1), torch.tensor([0]), None, 0
eager, decomposed = op(*arguments), decomposition_table[op](*arguments)
print("eager:", eager, "decomposed:", decomposed)
assert decomposed.shape != eager.shape, "it no longer reproduces"
