"""Exported to ONNX, `erfc(4)`: zero, since it is `1 - erf`. `log_ndtr` suffers too."""

import torch

model = torch.nn.Module().eval()
model.forward = lambda x: torch.erfc(x)
inputs = (torch.tensor([4.0]),)
program = torch.onnx.export(model, inputs, verbose=False)
eager, exported = model(*inputs), program(*inputs)[0]
print("eager:", eager, "ONNX Runtime:", exported)
assert not torch.allclose(exported, eager, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
