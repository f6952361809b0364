"""Exported to ONNX, `hamming_window(2)`: it starts at 0.087, and not at 0.08."""

import torch

model = torch.nn.Module().eval()
model.forward = lambda x: x * torch.hamming_window(2)
inputs = (torch.ones(2),)
program = torch.onnx.export(model, inputs, verbose=False)
eager, exported = model(*inputs), program(*inputs)[0]
print("eager:", eager, "ONNX Runtime:", exported)
assert not torch.allclose(exported, eager, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
