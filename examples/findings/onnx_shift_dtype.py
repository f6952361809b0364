"""Exported to ONNX, `x >> 1` of uint8: int8."""

import torch

model = torch.nn.Module().eval()
model.forward = lambda x: x >> 1
inputs = (torch.tensor([8], dtype=torch.uint8),)
program = torch.onnx.export(model, inputs, verbose=False)
eager, exported = model(*inputs), program(*inputs)[0]
print("eager:", eager, "ONNX Runtime:", exported)
assert exported.dtype != eager.dtype, "it no longer reproduces"
