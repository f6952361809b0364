"""Exported to ONNX, `sum(x, None, keepdim=True)` of float16: float32."""

import torch

model = torch.nn.Module().eval()
model.forward = lambda x: torch.ops.aten.sum.dim_IntList(x, None, True, dtype=None)
inputs = (torch.ones(2, dtype=torch.float16),)
program = torch.onnx.export(model, inputs, verbose=False)
eager, exported = model(*inputs), program(*inputs)[0]
print("eager:", eager, "ONNX Runtime:", exported)
assert exported.dtype != eager.dtype, "it no longer reproduces"
