"""`torch.compile` fails on `embedding_bag` in `max` mode with `include_last_offset`."""

import sys

import torch

model = torch.nn.Module()
model.forward = lambda weight, index, offsets: torch.embedding_bag(weight, index, offsets, False, 2, False, None, True)
inputs = torch.ones(4, 2), torch.tensor([2, 1]), torch.tensor([0, 1, 2])
print("eager:", model(*inputs))
try:
    torch.compile(model.forward, fullgraph=True)(*inputs)
except (AssertionError, RuntimeError) as error:
    print("compiled:", str(error).splitlines()[0])
else:
    sys.exit("it no longer reproduces")
