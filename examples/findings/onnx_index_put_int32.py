"""With an int32 index, `index_put` is exported to a model that ONNX Runtime rejects as invalid."""

import sys

import torch
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidGraph

model = torch.nn.Module().eval()
model.forward = lambda x, index, values: torch.index_put(x, [index], values)
inputs = torch.zeros(1), torch.tensor(0, dtype=torch.int32), torch.tensor(5.0)
program = torch.onnx.export(model, inputs, verbose=False)
print("eager:", model(*inputs))
try:
    program(*inputs)
except InvalidGraph as error:
    print("ONNX Runtime:", error)
    assert "tensor(int32)" in str(error)
else:
    sys.exit("it no longer reproduces")
