"""ExecuTorch's float64 `logsumexp` is only about as accurate as one in float32."""

import torch
from executorch.exir import to_edge
from executorch.runtime import Runtime

model = torch.nn.Module()
model.forward = lambda x: torch.logsumexp(x, 0)
x = torch.tensor([[3.4985519950959247], [-1.2802381624879118]], dtype=torch.float64)
program = Runtime.get().load_program(to_edge(torch.export.export(model, (x,))).to_executorch().buffer)
(result,) = program.load_method("forward").execute((x,))
print("eager:", model(x).item(), "ExecuTorch:", result.item())
assert (result - model(x)).abs() > 1e-12, "it no longer reproduces"
