"""Exported to ONNX, `scatter_reduce` with "mean" silently takes no mean."""

import torch

model = torch.nn.Module().eval()
model.forward = lambda x, index, src: torch.scatter_reduce(x, 0, index, src, "mean")
inputs = torch.tensor([2.0]), torch.tensor([0]), torch.tensor([4.0])
program = torch.onnx.export(model, inputs, verbose=False)
eager, exported = model(*inputs), program(*inputs)[0]
print("eager:", eager, "ONNX Runtime:", exported)
assert eager.item() == 3 and exported.item() != 3, "it no longer reproduces"
