"""Exported to ONNX, `logaddexp2(200, 0)`: infinity."""

import torch

model = torch.nn.Module().eval()
model.forward = lambda x, y: torch.logaddexp2(x, y)
inputs = torch.tensor([200.0]), torch.tensor([0.0])
program = torch.onnx.export(model, inputs, verbose=False)
eager, exported = model(*inputs), program(*inputs)[0]
print("eager:", eager, "ONNX Runtime:", exported)
assert not torch.allclose(exported, eager, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
