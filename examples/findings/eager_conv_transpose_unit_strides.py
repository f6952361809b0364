"""A grouped `conv_transpose2d` gives other values when only the strides of its operands differ."""

import torch

x = torch.tensor([0.0, 1.0]).as_strided((2, 1, 1), (1, 2, 2))
weight = torch.arange(12.0).as_strided((2, 3, 2, 1), (6, 1, 3, 6))
strided = torch.nn.functional.conv_transpose2d(x, weight, groups=2)
by_hand = (x[:, None] * weight).reshape(6, 2, 1)
print("eager:", strided.flatten().tolist(), "by hand:", by_hand.flatten().tolist())
assert not torch.equal(strided, by_hand), "it no longer reproduces"
