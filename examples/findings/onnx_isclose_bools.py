"""Exported to ONNX, `isclose` of bools: the model is invalid."""

import sys

import torch

model = torch.nn.Module().eval()
model.forward = lambda x: x.isclose(x)
inputs = (torch.tensor([True]),)
program = torch.onnx.export(model, inputs, verbose=False)
print("eager:", model(*inputs))
try:
    program(*inputs)
except Exception as error:
    print("ONNX Runtime:", error)
    assert "ONNXRuntimeError" in str(error)
else:
    sys.exit("it no longer reproduces")
