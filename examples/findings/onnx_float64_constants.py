"""Exported to ONNX, The gradient of the tanh `gelu` in float64: its constants have float32's digits."""

import torch

model = torch.nn.Module().eval()
model.forward = lambda x: torch.ops.aten.gelu_backward(x, x, approximate="tanh")
inputs = (torch.tensor([-4.0], dtype=torch.float64),)
program = torch.onnx.export(model, inputs, verbose=False)
eager, exported = model(*inputs), program(*inputs)[0]
torch.set_printoptions(precision=15)
print("eager:", eager, "ONNX Runtime:", exported)
assert not torch.allclose(exported, eager, rtol=1e-10, atol=0), "it no longer reproduces"
