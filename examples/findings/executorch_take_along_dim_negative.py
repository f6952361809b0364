"""ExecuTorch refuses a negative index to `take_along_dim`, which eager PyTorch wraps."""

import sys

import torch
from executorch.exir import to_edge
from executorch.runtime import Runtime

model = torch.nn.Module()
model.forward = lambda x, index: torch.take_along_dim(x, index, 0)
inputs = torch.tensor([4.0, 5.0]), torch.tensor([-1])
program = Runtime.get().load_program(to_edge(torch.export.export(model, inputs)).to_executorch().buffer)
print("eager:", model(*inputs))
try:
    program.load_method("forward").execute(inputs)
except RuntimeError as error:
    print("ExecuTorch:", error)
    assert "out of bounds" in str(error)
else:
    sys.exit("it no longer reproduces")
