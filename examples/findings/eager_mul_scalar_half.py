"""`mul_.Scalar` rounds its number to half precision first, which no other overload of `mul` does."""

import torch

aten = torch.ops.aten
x = torch.tensor([0.125], dtype=torch.float16)
functional, in_place = aten.mul.Scalar(x, 80_000), aten.mul_.Scalar(x.clone(), 80_000)
print(functional, in_place)
assert functional.item() == 10_000 and in_place.isinf(), "it no longer reproduces"
