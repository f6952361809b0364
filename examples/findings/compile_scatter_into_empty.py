"""`torch.compile` drops a `scatter_` into an empty tensor, where eager PyTorch finds the index out of range."""

import sys

import torch


def write(x: torch.Tensor, index: torch.Tensor, src: torch.Tensor) -> torch.Tensor:
    return x.scatter_(0, index, src)


inputs = torch.zeros(0), torch.tensor(0), torch.tensor(5.0)
print("compiled:", torch.compile(write, fullgraph=True)(*inputs))
try:
    write(*inputs)
except RuntimeError as error:
    print("eager:", error)
else:
    sys.exit("it no longer reproduces")
