"""Exported to ONNX, `embedding_bag` in `max` mode with `include_last_offset`: the positions of the maxima have a row
too many.
"""

import torch

model = torch.nn.Module().eval()
model.forward = lambda weight, index, offsets: torch.embedding_bag(weight, index, offsets, False, 2, False, None, True)[
    3
]
inputs = torch.ones(3, 2), torch.tensor([0, 1, 2]), torch.tensor([0, 1, 3])
program = torch.onnx.export(model, inputs, verbose=False)
eager, exported = model(*inputs), program(*inputs)[0]
print("eager:", eager, "ONNX Runtime:", exported)
assert exported.shape != eager.shape, "it no longer reproduces"
