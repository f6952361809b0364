"""The decomposition of `take` returns a view for a 0-dim index, so a write to the result changes the input."""

import torch
from torch._decomp import decomposition_table

op = torch.ops.aten.take.default
eager, decomposed = torch.tensor(0.0), torch.tensor(0.0)
op(eager, torch.tensor(0)).add_(1)
decomposition_table[op](decomposed, torch.tensor(0)).add_(1)
print("eager:", eager, "decomposed:", decomposed)
assert (eager.item(), decomposed.item()) == (0, 1), "it no longer reproduces"
