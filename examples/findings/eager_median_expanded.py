"""`median` along an expanded dim reads the memory after the element, as if the dim were contiguous."""

import torch

fours = torch.tensor([4, 0, 0, 0, 0])[:1].expand(5)
expanded, copied = (torch.median(x, 0).values for x in (fours, fours.contiguous()))
print(expanded, copied)
assert copied == 4 and expanded != 4, "it no longer reproduces"
