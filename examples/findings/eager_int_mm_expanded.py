"""`_int_mm` with an expanded factor returns memory that it has not written."""

import sys

import torch

if not torch.cpu._is_vnni_supported():
    print("it needs a processor with AVX-512 VNNI")
    sys.exit()

x, y = torch.ones(2, 16, dtype=torch.int8), torch.ones(1, 3, dtype=torch.int8).expand(16, 3)
expanded, copied = (torch._int_mm(x, factor) for factor in (y, y.contiguous()))
print(expanded, copied)
assert (copied == 16).all() and (expanded != 16).any(), "it no longer reproduces"
