"""Exported to ONNX, `adaptive_max_pool2d` of a window with NaN: the NaN is lost."""

import torch

model = torch.nn.Module().eval()
model.forward = lambda x: torch.nn.functional.adaptive_max_pool2d(x, 1)
inputs = (torch.tensor([[[[1.0, torch.nan, 3.0], [2.0, 0.0, 1.0]]]]),)
program = torch.onnx.export(model, inputs, verbose=False)
eager, exported = model(*inputs), program(*inputs)[0]
print("eager:", eager, "ONNX Runtime:", exported)
assert not torch.allclose(exported, eager, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
