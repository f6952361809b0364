"""The new running mean of a functional batch norm in float16.

Eager: float16. Its decomposition: float32.
"""

import torch
import torch._refs.nn.functional
from torch._decomp import decomposition_table

op = torch.ops.aten._native_batch_norm_legit_functional.default
arguments = torch.ones(2, 1).half(), None, None, torch.ones(1).half(), torch.ones(1).half(), True, 0.1, 1e-5
eager, decomposed = op(*arguments)[3], decomposition_table[op](*arguments)[3]
print("eager:", eager, eager.dtype, "decomposed:", decomposed, decomposed.dtype)
assert decomposed.dtype != eager.dtype, "it no longer reproduces"
