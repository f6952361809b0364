"""Under `torch.compile`, `put` returns a contiguous tensor where eager PyTorch keeps the order of the strides."""

import torch

inputs = torch.zeros(5).as_strided((2, 2), (1, 3)), torch.zeros(2, 3, dtype=torch.int64), torch.zeros(6)
eager = torch.put(*inputs).stride()
compiled = torch.compile(lambda *args: torch.put(*args), fullgraph=True)(*inputs).stride()
print("eager:", eager, "compiled:", compiled)
assert eager != compiled, "it no longer reproduces"
