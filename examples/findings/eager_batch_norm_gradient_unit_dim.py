"""The gradient of a batch norm depends on the stride of a dim of size 1, which no element depends on."""

import torch

torch.manual_seed(0)
x, gradient = torch.randn(54).as_strided((3, 2, 1, 9), (18, 1, 2, 2)), torch.randn(3, 2, 1, 9)
others = torch.ones(2), None, None, torch.zeros(2), torch.ones(2), True, 1.0, [True, False, False]
strided, copied = (torch.ops.aten.native_batch_norm_backward(gradient, y, *others)[0] for y in (x, x.contiguous()))
print("the gradients differ by", (strided - copied).abs().max().item())
assert not torch.allclose(strided, copied, atol=1e-3)
