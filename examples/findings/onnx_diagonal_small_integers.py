"""Exported to ONNX, `diagonal` of uint8: the model is invalid, since it sums a masked matrix."""

import sys

import torch

model = torch.nn.Module().eval()
model.forward = lambda x: x.diagonal()
inputs = (torch.ones(2, 2, dtype=torch.uint8),)
program = torch.onnx.export(model, inputs, verbose=False)
print("eager:", model(*inputs))
try:
    program(*inputs)
except Exception as error:
    print("ONNX Runtime:", error)
    assert "ONNXRuntimeError" in str(error)
else:
    sys.exit("it no longer reproduces")
