"""Exported to ONNX, `atan2(0, -1)`: -π, and not π."""

import torch

model = torch.nn.Module().eval()
model.forward = lambda y, x: torch.atan2(y, x)
inputs = torch.tensor([0.0]), torch.tensor([-1.0])
program = torch.onnx.export(model, inputs, verbose=False)
eager, exported = model(*inputs), program(*inputs)[0]
print("eager:", eager, "ONNX Runtime:", exported)
assert not torch.allclose(exported, eager, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
