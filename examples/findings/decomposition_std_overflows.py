"""`std_mean([0, 1e30])`.

Eager: 7e29. Its decomposition: infinity.
"""

import torch
import torch._refs.nn.functional
from torch._decomp import decomposition_table

op = torch.ops.aten.std_mean.correction
arguments = (torch.tensor([0.0, 1e30]),)
eager, decomposed = op(*arguments)[0], decomposition_table[op](*arguments)[0]
print("eager:", eager, "decomposed:", decomposed)
assert not torch.allclose(decomposed, eager, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
