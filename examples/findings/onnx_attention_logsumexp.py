"""Exported to ONNX, `_scaled_dot_product_flash_attention_for_cpu`: the log-sum-exp has another shape."""

import torch

model = torch.nn.Module().eval()
model.forward = lambda x: torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(x, x, x)[1]
inputs = (torch.ones(1, 2, 3, 4),)
program = torch.onnx.export(model, inputs, verbose=False)
eager, exported = model(*inputs), program(*inputs)[0]
print("eager:", eager, "ONNX Runtime:", exported)
assert exported.shape != eager.shape, "it no longer reproduces"
