"""The decomposition of `index_select` refuses an int32 index into a 0-dim tensor."""

import sys

import torch
from torch._decomp import decomposition_table

op = torch.ops.aten.index_select.default
args = torch.tensor(5.0), 0, torch.tensor(0, dtype=torch.int32)
print("eager:", op(*args))
try:
    decomposition_table[op](*args)
except RuntimeError as error:
    print("decomposed:", error)
    assert "Expected a long tensor" in str(error)
else:
    sys.exit("it no longer reproduces")
