"""`nll_loss` of one ignored sample, summed.

Eager: 0. Its decomposition: NaN.
"""

import torch
import torch._refs.nn.functional
from torch._decomp import decomposition_table

op = torch.ops.aten.nll_loss.default
arguments = torch.zeros(2), torch.tensor(1), None, 2, 1
eager, decomposed = op(*arguments), decomposition_table[op](*arguments)
print("eager:", eager, "decomposed:", decomposed)
assert not torch.allclose(decomposed, eager, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
