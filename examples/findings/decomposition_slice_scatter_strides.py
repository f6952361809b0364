"""The decomposition of `slice_scatter` loses the strides that eager PyTorch keeps."""

import torch
from torch._decomp import decomposition_table

op = torch.ops.aten.slice_scatter.default
args = torch.zeros(3)[::2], torch.zeros(1), 0, None, 1
eager, decomposed = op(*args).stride(), decomposition_table[op](*args).stride()
print("eager:", eager, "decomposed:", decomposed)
assert eager != decomposed, "it no longer reproduces"
