"""The decomposition of nearest upsampling repeats a row where the scale leaves the size as it is."""

import torch
from torch._decomp import decomposition_table

op, x = torch.ops.aten.upsample_nearest2d.vec, torch.tensor([-3.0, 1.0]).reshape(1, 1, 2, 1)
eager, decomposed = op(x, None, [1.2, 1.0]), decomposition_table[op](x, None, [1.2, 1.0])
print("eager:", eager.flatten().tolist(), "decomposed:", decomposed.flatten().tolist())
assert not torch.equal(eager, decomposed), "it no longer reproduces"
