"""conch-triton-kernels: inference kernels for vLLM, most of them against the references that it ships."""

import functools
from typing import Any

import torch

from .entries import Entry, labels, rotated

# isort: split
from conch.ops.activation.gelu_tanh_and_mul import gelu_tanh_and_mul
from conch.ops.activation.silu_and_mul import silu_and_mul
from conch.ops.embedding.rotary_embedding import rotary_embedding
from conch.ops.normalization.gemma_rms_norm import gemma_rms_norm
from conch.ops.normalization.rms_norm import fused_add_rms_norm, rms_norm
from conch.ops.quantization.gemm import scaled_gemm
from conch.ops.quantization.int8 import scaled_int8_quant
from conch.ops.vllm.reshape_and_cache import reshape_and_cache
from conch.reference.activation import gelu_tanh_and_mul as gelu_reference
from conch.reference.activation import silu_and_mul as silu_reference
from conch.reference.normalization import gemma_rms_norm as gemma_reference
from conch.reference.normalization import rms_norm as norm_reference
from conch.reference.quantization import int8 as int8_reference
from conch.reference.quantization import scaled_gemm as gemm_reference

ROWS, WEIGHT = [4, 32], [32]
# Several of them say that they work in place, and their references don't.
IN_PLACE = {"skip": ["inputs", "expanded"]}
HEAD = 16


def rotary(positions: torch.Tensor, query: torch.Tensor, key: torch.Tensor, cache: torch.Tensor) -> Any:
    cos, sin = cache.index_select(0, positions).view(-1, 1, 2, HEAD // 2).unbind(2)
    torch._check(cache.shape[1] == HEAD)
    return [rotated(x.unflatten(1, (-1, HEAD)), cos, sin).flatten(1) for x in (query, key)]


def write_cache(key: Any, value: Any, key_cache: Any, value_cache: Any, slots: torch.Tensor) -> None:
    torch._check(key_cache.shape == value_cache.shape)
    for new, cache in ((key, key_cache), (value, value_cache)):
        cache.copy_(cache.flatten(0, 1).index_copy(0, slots, new).view(cache.shape))


def bytes_of(*shape: int) -> torch.Tensor:
    return torch.randint(-128, 128, shape, dtype=torch.int8, generator=torch.Generator().manual_seed(2))


ENTRIES = {
    "silu_and_mul": Entry(silu_and_mul, silu_reference.silu_and_mul, ROWS),
    "gelu_tanh_and_mul": Entry(gelu_tanh_and_mul, gelu_reference.gelu_tanh_and_mul, ROWS),
    "rms_norm": Entry(rms_norm, norm_reference.rms_norm, ROWS, WEIGHT, 1e-6),
    "fused_add_rms_norm": Entry(
        fused_add_rms_norm, norm_reference.fused_add_rms_norm, ROWS, ROWS, WEIGHT, 1e-6, **IN_PLACE
    ),
    "gemma_rms_norm": Entry(
        lambda x, weight: gemma_rms_norm(x, weight, 1e-6),
        lambda x, weight: gemma_reference.gemma_rms_norm(x, weight, 1e-6, None),
        *(ROWS, WEIGHT),
        **IN_PLACE,
    ),
    "rotary_embedding": Entry(
        lambda positions, query, key, cache: rotary_embedding(positions, query, key, HEAD, cache),
        rotary,
        *(labels(4, 24), [4, 4 * HEAD], [4, 2 * HEAD], [24, HEAD]),
        **IN_PLACE,
    ),
    "reshape_and_cache": Entry(
        reshape_and_cache,
        write_cache,
        *([4, 2, 16], [4, 2, 16], [3, 8, 2, 16], [3, 8, 2, 16], torch.tensor([3, 17, 9, 20])),
        skip=["repeated indices"],
    ),
    "scaled_int8_quant": Entry(
        lambda x, scale: scaled_int8_quant(x, scale)[0],
        int8_reference.scaled_int8_quant,
        *(ROWS, torch.tensor([0.05])),
        dtypes=None,
        prepare=lambda x, scale: (x, scale.abs() + 0.01),
    ),
    "scaled_gemm": Entry(
        functools.partial(scaled_gemm, output_dtype=torch.float16),
        functools.partial(gemm_reference.scaled_gemm, out_dtype=torch.float16),
        *(bytes_of(32, 64), bytes_of(16, 64).T, torch.full((32, 1), 0.01), torch.full((16, 1), 0.02)),
        dtypes=None,
    ),
}
