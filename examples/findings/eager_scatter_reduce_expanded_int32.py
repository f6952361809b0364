"""`scatter_reduce` refuses an int32 index that is expanded along its last dim, and takes a copy of it."""

import torch

x, source = torch.zeros(4, 16), torch.ones(4, 16)
index = torch.arange(4, dtype=torch.int32)[:, None].expand(4, 16)
print(x.scatter_reduce(0, index.contiguous(), source, "sum").sum())
try:
    x.scatter_reduce(0, index, source, "sum")
except RuntimeError as error:
    print(error)
else:
    raise AssertionError("it no longer reproduces")
