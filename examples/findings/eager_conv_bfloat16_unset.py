"""A strided bfloat16 convolution of zeros returns values that are not zero."""

import sys

import torch

if not torch.cpu._is_amx_tile_supported():
    print("it needs a processor with AMX")
    sys.exit()

x, weight = torch.zeros(1, 1, 1, 8, dtype=torch.bfloat16), torch.zeros(1, 1, 2, 1, 2, dtype=torch.bfloat16)
wrong = 0
for _ in range(20):
    torch.ones(256, dtype=torch.bfloat16)  # leaves ones in freed memory
    result = torch.nn.functional.conv_transpose3d(x, weight, stride=(2, 1, 2), output_padding=(1, 0, 1))
    wrong += bool(result.any())
print("results that are not all zero:", wrong, "of 20")
assert wrong, "it no longer reproduces"
