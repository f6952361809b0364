"""Exported to ONNX, `cross_entropy` with `label_smoothing`: it is ignored, silently."""

import torch

model = torch.nn.Module().eval()
model.forward = lambda x, target: torch.nn.functional.cross_entropy(x, target, label_smoothing=0.5)
inputs = torch.tensor([[4.0, 0.0]]), torch.tensor([0])
program = torch.onnx.export(model, inputs, verbose=False)
eager, exported = model(*inputs), program(*inputs)[0]
print("eager:", eager, "ONNX Runtime:", exported)
assert not torch.allclose(exported, eager, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
