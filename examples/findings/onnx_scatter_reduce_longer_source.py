"""Exported to ONNX, `scatter_reduce` fails on a source that is longer than its index, which PyTorch allows."""

import sys

import torch
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

model = torch.nn.Module().eval()
model.forward = lambda x, index, src: torch.scatter_reduce(x, 0, index, src, "amin")
inputs = torch.tensor(5.0), torch.tensor(0), torch.zeros(2)
program = torch.onnx.export(model, inputs, verbose=False)
print("eager:", model(*inputs))
try:
    program(*inputs)
except InvalidArgument as error:
    print("ONNX Runtime:", error)
    assert "dimensions differs" in str(error)
else:
    sys.exit("it no longer reproduces")
