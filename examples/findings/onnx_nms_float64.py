"""Exported to ONNX, `nms` of float64 boxes: the model is invalid."""

import sys

import torch
import torchvision

model = torch.nn.Module().eval()
model.forward = lambda boxes: torchvision.ops.nms(boxes, boxes[:, 0], 0.5)
inputs = (torch.tensor([[0.0, 0.0, 1.0, 1.0]], dtype=torch.float64),)
program = torch.onnx.export(model, inputs, verbose=False)
print("eager:", model(*inputs))
try:
    program(*inputs)
except Exception as error:
    print("ONNX Runtime:", error)
    assert "ONNXRuntimeError" in str(error)
else:
    sys.exit("it no longer reproduces")
