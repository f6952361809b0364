"""FlagGems, `fused_add_rms_norm` of a transposed tensor: it updates a copy, and leaves its argument as it was."""

import torch
from triton_setup import device, flag_gems

gems = flag_gems()
x, residual, weight = (
    torch.ones(2, 2, device=device).T,
    torch.ones(2, 2, device=device),
    torch.full([2], 3.0, device=device),
)
expected = torch.rms_norm(x + residual, [2], weight, 1e-5)
gems.fused_add_rms_norm(x, residual, [2], weight)
actual = x
print("expected:", expected, "FlagGems:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
