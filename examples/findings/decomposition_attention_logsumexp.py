"""The second result of flash attention.

Eager: the log-sum-exp. Its decomposition: the weights.
"""

import torch
import torch._refs.nn.functional
from torch._decomp import decomposition_table

op = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default
arguments = (torch.ones(1, 1, 2, 4),) * 3
eager, decomposed = op(*arguments)[1], decomposition_table[op](*arguments)[1]
print("eager:", eager, "decomposed:", decomposed)
assert decomposed.shape != eager.shape, "it no longer reproduces"
