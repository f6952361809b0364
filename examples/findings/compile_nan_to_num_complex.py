"""`torch.compile` fails on `nan_to_num` of a complex tensor."""

import sys

import torch

model = torch.nn.Module()
model.forward = lambda x: x.nan_to_num()
inputs = (torch.ones(2, dtype=torch.complex64),)
print("eager:", model(*inputs))
try:
    torch.compile(model.forward, fullgraph=True)(*inputs)
except (AssertionError, RuntimeError) as error:
    print("compiled:", str(error).splitlines()[0])
else:
    sys.exit("it no longer reproduces")
