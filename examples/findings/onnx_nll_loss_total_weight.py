"""Exported to ONNX, `nll_loss_forward` of two targets: its total weight is 1."""

import torch

model = torch.nn.Module().eval()
model.forward = lambda x, target: torch.ops.aten.nll_loss_forward(x, target, None, 1, -100)[1]
inputs = torch.ones(2, 3), torch.tensor([1, 2])
program = torch.onnx.export(model, inputs, verbose=False)
eager, exported = model(*inputs), program(*inputs)[0]
print("eager:", eager, "ONNX Runtime:", exported)
assert not torch.allclose(exported, eager, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
