"""liger-kernel's `cross_entropy` of transposed logits: the gradient is the logits themselves."""

import torch
from triton_setup import device

# isort: split
from liger_kernel.transformers.functional import liger_cross_entropy

x = torch.tensor([[1.0, 2.0], [3.0, 5.0]], device=device).T.requires_grad_()
target = torch.tensor([0, 1], device=device)
expected = torch.autograd.grad(torch.nn.functional.cross_entropy(x, target), x)[0]
actual = torch.autograd.grad(liger_cross_entropy(x, target), x)[0]
print("expected:", expected, "liger:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
