"""Antialiased resizing to a width of 1 gives every row the value of the first."""

import torch

rows = torch.arange(3.0).reshape(1, 1, 3, 1).repeat(1, 1, 1, 3)
narrow, wide = (
    torch.nn.functional.interpolate(rows, (5, width), mode="bilinear", antialias=True)[0, 0, :, 0] for width in (1, 2)
)
print(narrow, wide)
assert not torch.allclose(narrow, wide), "it no longer reproduces"
