"""Exported to ONNX, `avg_pool2d` with `divisor_override`: it is ignored, silently."""

import torch

model = torch.nn.Module().eval()
model.forward = lambda x: torch.nn.functional.avg_pool2d(x, 2, divisor_override=1)
inputs = (torch.ones(1, 1, 2, 2),)
program = torch.onnx.export(model, inputs, verbose=False)
eager, exported = model(*inputs), program(*inputs)[0]
print("eager:", eager, "ONNX Runtime:", exported)
assert not torch.allclose(exported, eager, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
