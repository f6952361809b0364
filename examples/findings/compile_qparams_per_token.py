"""`torch.compile` fails on `quantized_decomposed.choose_qparams_per_token`."""

import sys

import torch
import torch.ao.quantization.fx._decomposed

model = torch.nn.Module()
model.forward = lambda x: torch.ops.quantized_decomposed.choose_qparams_per_token(x, torch.int8)
inputs = (torch.ones(2, 4),)
print("eager:", model(*inputs))
try:
    torch.compile(model.forward, fullgraph=True)(*inputs)
except (AssertionError, RuntimeError) as error:
    print("compiled:", str(error).splitlines()[0])
else:
    sys.exit("it no longer reproduces")
