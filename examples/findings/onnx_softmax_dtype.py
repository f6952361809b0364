"""Exported to ONNX, `_safe_softmax(x, -1, float64)`: it is computed in float32."""

import torch

model = torch.nn.Module().eval()
model.forward = lambda x: torch.ops.aten._safe_softmax(x, -1, torch.float64)
inputs = (torch.tensor([0.1, 0.7]),)
program = torch.onnx.export(model, inputs, verbose=False)
eager, exported = model(*inputs), program(*inputs)[0]
torch.set_printoptions(precision=15)
print("eager:", eager, "ONNX Runtime:", exported)
assert not torch.allclose(exported, eager, rtol=1e-10, atol=0), "it no longer reproduces"
