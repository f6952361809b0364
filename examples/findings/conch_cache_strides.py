"""conch's `reshape_and_cache` of keys with their last dims transposed: some elements of the cache are wrong."""

import torch
from triton_setup import device

# isort: split
from conch.ops.vllm.reshape_and_cache import reshape_and_cache

key = torch.arange(1.0, 5.0, device=device).view(1, 2, 2).mT
keys, values = torch.zeros(2, 1, 1, 2, 2, device=device)
reshape_and_cache(key, key.contiguous(), keys, values, torch.tensor([0], device=device))
expected = key
actual = keys[0]
print("expected:", expected, "conch:", actual)
assert not torch.allclose(actual, expected, rtol=1e-3, atol=0, equal_nan=True), "it no longer reproduces"
