"""`upsample_linear1d([0, 1], [2], False, 2.0)`.

Eager: a copy. Its decomposition: it interpolates.
"""

import torch
import torch._refs.nn.functional
from torch._decomp import decomposition_table

op = torch.ops.aten.upsample_linear1d.default
arguments = torch.tensor([[[0.0, 1.0]]]), [2], False, 2.0
eager, decomposed = op(*arguments), decomposition_table[op](*arguments)
print("eager:", eager, "decomposed:", decomposed)
assert not torch.allclose(decomposed, eager, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
