"""`select_scatter` or `slice_scatter` of float32 into int16.

Eager: int16. Its decomposition: float32.
"""

import torch
import torch._refs.nn.functional
from torch._decomp import decomposition_table

op = torch.ops.aten.select_scatter.default
arguments = torch.zeros(2, dtype=torch.int16), torch.tensor(1.5), 0, 0
eager, decomposed = op(*arguments), decomposition_table[op](*arguments)
print("eager:", eager, eager.dtype, "decomposed:", decomposed, decomposed.dtype)
assert decomposed.dtype != eager.dtype, "it no longer reproduces"
