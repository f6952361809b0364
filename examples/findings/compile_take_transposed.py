"""Inductor fails to compile `take` from a transposed tensor with a 0-dim index."""

import sys

import torch
from torch._inductor.exc import InductorError

inputs = torch.arange(4.0).reshape(2, 2).t(), torch.tensor(1)
print("eager:", torch.take(*inputs))
try:
    torch.compile(lambda x, index: torch.take(x, index), fullgraph=True)(*inputs)
except InductorError as error:
    print("compiled:", str(error).splitlines()[0])
else:
    sys.exit("it no longer reproduces")
