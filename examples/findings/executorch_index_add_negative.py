"""ExecuTorch wraps a negative index to `index_add`, which eager PyTorch refuses."""

import sys

import torch
from executorch.exir import to_edge
from executorch.runtime import Runtime

model = torch.nn.Module()
model.forward = lambda x, index, source: torch.index_add(x, 0, index, source)
inputs = torch.tensor(0.0), torch.tensor(-1), torch.tensor(5.0)
program = Runtime.get().load_program(to_edge(torch.export.export(model, inputs)).to_executorch().buffer)
print("ExecuTorch:", program.load_method("forward").execute(inputs))
try:
    model(*inputs)
except IndexError as error:
    print("eager:", error)
else:
    sys.exit("it no longer reproduces")
