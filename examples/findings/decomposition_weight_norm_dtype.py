"""The norms of `_weight_norm_interface` in float16.

Eager: float32. Its decomposition: float16.
"""

import torch
import torch._refs.nn.functional
from torch._decomp import decomposition_table

op = torch.ops.aten._weight_norm_interface.default
arguments = torch.ones(2, 2).half(), torch.ones(2, 1).half()
eager, decomposed = op(*arguments)[1], decomposition_table[op](*arguments)[1]
print("eager:", eager, eager.dtype, "decomposed:", decomposed, decomposed.dtype)
assert decomposed.dtype != eager.dtype, "it no longer reproduces"
