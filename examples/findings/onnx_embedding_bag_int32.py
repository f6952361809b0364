"""Exported to ONNX, `embedding_bag` with int32 indices: the model is invalid."""

import sys

import torch

model = torch.nn.Module().eval()
model.forward = lambda weight, index: torch.embedding_bag(weight, index, index)[0]
inputs = torch.ones(3, 2), torch.tensor([0, 1], dtype=torch.int32)
program = torch.onnx.export(model, inputs, verbose=False)
print("eager:", model(*inputs))
try:
    program(*inputs)
except Exception as error:
    print("ONNX Runtime:", error)
    assert "ONNXRuntimeError" in str(error)
else:
    sys.exit("it no longer reproduces")
