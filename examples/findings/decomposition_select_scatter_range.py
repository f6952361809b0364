"""The decomposition of `select_scatter` drops a write that is out of range, where eager PyTorch raises."""

import sys

import torch
from torch._decomp import decomposition_table

op = torch.ops.aten.select_scatter.default
args = torch.zeros(1), torch.tensor(5.0), 0, 1
print("decomposed:", decomposition_table[op](*args))
try:
    op(*args)
except IndexError as error:
    print("eager:", error)
else:
    sys.exit("it no longer reproduces")
