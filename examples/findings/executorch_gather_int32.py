"""ExecuTorch lowers `gather` with an int32 index, and its kernel then refuses the index."""

import sys

import torch
from executorch.exir import to_edge
from executorch.runtime import Runtime

model = torch.nn.Module()
model.forward = lambda x, index: torch.gather(x, 0, index)
inputs = torch.tensor(5.0), torch.tensor(0, dtype=torch.int32)
program = Runtime.get().load_program(to_edge(torch.export.export(model, inputs)).to_executorch().buffer)
print("eager:", model(*inputs))
try:
    program.load_method("forward").execute(inputs)
except RuntimeError as error:
    print("ExecuTorch:", error)
    assert "Expected dtype int64" in str(error)
else:
    sys.exit("it no longer reproduces")
