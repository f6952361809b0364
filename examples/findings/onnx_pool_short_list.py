"""Exported to ONNX, `max_pool2d` with `stride=[2]`: the model is invalid."""

import sys

import torch

model = torch.nn.Module().eval()
model.forward = lambda x: torch.max_pool2d(x, [2, 2], [2])
inputs = (torch.ones(1, 1, 4, 4),)
program = torch.onnx.export(model, inputs, verbose=False)
print("eager:", model(*inputs))
try:
    program(*inputs)
except Exception as error:
    print("ONNX Runtime:", error)
    assert "ONNXRuntimeError" in str(error)
else:
    sys.exit("it no longer reproduces")
