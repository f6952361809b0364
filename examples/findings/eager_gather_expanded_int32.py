"""`gather` silently takes the wrong rows when an int32 index is expanded along dim 1."""

import torch

x = torch.arange(4 * 16.0).reshape(4, 16)
rows = torch.tensor([1, 0, 2, 0])
wide, narrow = (torch.gather(x, 0, rows.to(dtype)[:, None].expand(4, 16)) for dtype in (torch.int64, torch.int32))
print("int64:", wide[:, 0], "int32:", narrow[:, 0])
assert torch.equal(wide, x[rows]) and not torch.equal(narrow, x[rows]), "it no longer reproduces"
