"""`torch.compile` refuses `scatter_` of a scalar with "multiply" when the index is longer than the tensor."""

import sys

import torch


def triple(x: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    return x.scatter_(0, index, 3, reduce="multiply")


print("eager:", triple(torch.tensor(1.0), torch.tensor([0, 0])))
try:
    torch.compile(triple, fullgraph=True)(torch.tensor(1.0), torch.tensor([0, 0]))
except RuntimeError as error:
    print("compiled:", error)
    assert "no larger" in str(error)
else:
    sys.exit("it no longer reproduces")
