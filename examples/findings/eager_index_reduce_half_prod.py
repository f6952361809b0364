"""`index_reduce_` with "prod" hits an internal assert on a 2-D float16 or bfloat16 tensor."""

import torch

for dtype in (torch.float32, torch.float16, torch.bfloat16):
    x, source = torch.ones(1, 1, dtype=dtype), torch.full((2, 1), 2, dtype=dtype)
    try:
        outcome = str(x.index_reduce_(0, torch.tensor([0, 0]), source, "prod"))
    except RuntimeError as error:
        outcome = str(error)
    print(dtype, outcome)
    assert ("INTERNAL ASSERT" in outcome) == (dtype != torch.float32), "it no longer reproduces"
