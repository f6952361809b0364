"""Exported to ONNX, `conv3d` with `padding=[1]`: the model is invalid."""

import sys

import torch

model = torch.nn.Module().eval()
model.forward = lambda x: torch.ops.aten.conv3d(x, x, None, [1, 1, 1], [1])
inputs = (torch.ones(1, 1, 2, 2, 2),)
program = torch.onnx.export(model, inputs, verbose=False)
print("eager:", model(*inputs))
try:
    program(*inputs)
except Exception as error:
    print("ONNX Runtime:", error)
    assert "ONNXRuntimeError" in str(error)
else:
    sys.exit("it no longer reproduces")
