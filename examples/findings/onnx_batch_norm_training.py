"""Exported to ONNX, `_native_batch_norm_legit_functional` in training: it normalizes by the running statistics."""

import torch

model = torch.nn.Module().eval()
model.forward = lambda x, one: torch.ops.aten._native_batch_norm_legit_functional(
    x, one, one, one, one, True, 0.1, 1e-5
)[0]
inputs = torch.tensor([[10.0], [30.0]]), torch.ones(1)
program = torch.onnx.export(model, inputs, verbose=False)
eager, exported = model(*inputs), program(*inputs)[0]
print("eager:", eager, "ONNX Runtime:", exported)
assert not torch.allclose(exported, eager, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
