"""The mean of a norm of bfloat16 with float32 weights.

Eager: float32. Its decomposition: bfloat16.
"""

import torch
import torch._refs.nn.functional
from torch._decomp import decomposition_table

op = torch.ops.aten.native_layer_norm.default
arguments = torch.ones(1, 2, dtype=torch.bfloat16), [2], torch.ones(2), torch.ones(2), 1e-5
eager, decomposed = op(*arguments)[1], decomposition_table[op](*arguments)[1]
print("eager:", eager, eager.dtype, "decomposed:", decomposed, decomposed.dtype)
assert decomposed.dtype != eager.dtype, "it no longer reproduces"
