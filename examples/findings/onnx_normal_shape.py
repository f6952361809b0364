"""Exported to ONNX, `normal_functional` of a 0-dim tensor: shape [1]."""

import torch

model = torch.nn.Module().eval()
model.forward = lambda x: torch.ops.aten.normal_functional(x)
inputs = (torch.tensor(2.0),)
program = torch.onnx.export(model, inputs, verbose=False)
eager, exported = model(*inputs), program(*inputs)[0]
print("eager:", eager, "ONNX Runtime:", exported)
assert exported.shape != eager.shape, "it no longer reproduces"
