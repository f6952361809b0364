"""`_unsafe_masked_index` with a negative index.

Eager: the last element. Its decomposition: the first.
"""

import torch
import torch._refs.nn.functional
from torch._decomp import decomposition_table

op = torch.ops.aten._unsafe_masked_index.default
arguments = torch.tensor([1.0, 2.0]), torch.tensor([True]), [torch.tensor([-1])], 0
eager, decomposed = op(*arguments), decomposition_table[op](*arguments)
print("eager:", eager, "decomposed:", decomposed)
assert not torch.allclose(decomposed, eager, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
