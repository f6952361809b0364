"""Exported to ONNX, `scatter_add` on 0-dim tensors: refused when it runs."""

import sys

import torch

model = torch.nn.Module().eval()
model.forward = lambda x, index: x.scatter_add(0, index, x)
inputs = torch.tensor(1.0), torch.tensor(0)
program = torch.onnx.export(model, inputs, verbose=False)
print("eager:", model(*inputs))
try:
    program(*inputs)
except Exception as error:
    print("ONNX Runtime:", error)
    assert "ONNXRuntimeError" in str(error)
else:
    sys.exit("it no longer reproduces")
