"""flag-gems: its fused kernels, and ATen ops at sizes that `gems_backend` seldom draws."""

import logging
from typing import Any

import torch
import torch.nn.functional as F
import triton_setup

from .entries import Entry, labels, rms_normed, rotated

gems = triton_setup.flag_gems()
logging.getLogger("flag_gems").setLevel(logging.ERROR)
ROWS, WEIGHT = [4, 32], [32]


def rotary(q: torch.Tensor, k: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> Any:
    torch._check(q.shape[0] == k.shape[0])
    return [rotated(x, cos[:, None], sin[:, None]) for x in (q, k)]


def add_rms_norm(x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor) -> Any:
    residual += x
    return x.copy_(rms_normed(residual, 1e-5) * weight), residual


def along_rows(kernel: Any, reference: Any, **options: Any) -> Entry:
    return Entry(lambda x: kernel(x, 1), lambda x: reference(x, 1), ROWS, **options)


def along_columns(kernel: Any, reference: Any, **options: Any) -> Entry:
    return Entry(lambda x: kernel(x, 1), lambda x: reference(x, 1), [2, 16, 4], **options)


ENTRIES = {
    "silu_and_mul": Entry(gems.silu_and_mul, lambda x, y: F.silu(x) * y, ROWS, ROWS, grad=True),
    "gelu_and_mul": Entry(gems.gelu_and_mul, lambda x, y: F.gelu(x) * y, ROWS, ROWS, grad=True),
    "swiglu": Entry(gems.swiglu, lambda x: F.silu((halves := x.unflatten(1, (2, -1)))[:, 0]) * halves[:, 1], ROWS),
    "rms_norm": Entry(
        lambda x, weight: gems.rms_norm(x, x.shape[-1:], weight),
        lambda x, weight: rms_normed(x, 1e-5) * weight,
        *(ROWS, WEIGHT),
        grad=True,
    ),
    "fused_add_rms_norm": Entry(
        lambda x, residual, weight: gems.fused_add_rms_norm(x, residual, x.shape[-1:], weight),
        add_rms_norm,
        *(ROWS, ROWS, WEIGHT),
    ),
    "skip_layer_norm": Entry(
        lambda x, residual, weight, bias: gems.skip_layer_norm(x, residual, x.shape[-1:], weight, bias),
        lambda x, residual, weight, bias: F.layer_norm(x + residual, x.shape[-1:], weight, bias),
        *(ROWS, ROWS, WEIGHT, WEIGHT),
    ),
    "instance_norm": Entry(
        gems.instance_norm, lambda x, w, b: F.instance_norm(x, weight=w, bias=b), [2, 4, 16], [4], [4], grad=True
    ),
    "weight_norm": Entry(gems.weight_norm, lambda v, g: torch._weight_norm(v, g), ROWS, [4, 1], grad=True),
    "outer": Entry(gems.outer, torch.outer, [8], WEIGHT, grad=True),
    "cross_entropy": Entry(gems.cross_entropy_loss, F.cross_entropy, ROWS, labels(4, 32), grad=True),
    "rotary": Entry(gems.apply_rotary_pos_emb, rotary, [2, 8, 4, 16], [2, 8, 2, 16], [8, 8], [8, 8]),
    "layer_norm": Entry(
        lambda x, weight, bias: gems.layer_norm(x, x.shape[-1:], weight, bias)[0],
        lambda x, weight, bias: F.layer_norm(x, x.shape[-1:], weight, bias),
        *(ROWS, WEIGHT, WEIGHT),
    ),
    "group_norm": Entry(
        lambda x, weight, bias: gems.group_norm(x, weight, bias, *x.shape, 2)[0],
        lambda x, weight, bias: F.group_norm(x, 2, weight, bias),
        *([2, 4, 16], [4], [4]),
    ),
    "softmax": along_rows(gems.softmax, torch.softmax),
    "softmax, inner": along_columns(gems.softmax, torch.softmax),
    "log_softmax": along_rows(gems.log_softmax, torch.log_softmax),
    "cumsum": along_rows(gems.cumsum, torch.cumsum),
    "cumsum, inner": along_columns(gems.cumsum, torch.cumsum),
    "cummax": along_rows(gems.cummax, torch.cummax),
    "argmax": along_rows(gems.argmax, torch.argmax),
    "argmin, inner": along_columns(gems.argmin, torch.argmin),
    "max": along_rows(gems.max_dim, torch.max),
    "sort": Entry(lambda x: gems.sort(x)[0], lambda x: x.sort().values, ROWS),
    "topk": Entry(lambda x: gems.topk(x, 2)[0], lambda x: x.topk(2).values, ROWS),
    "sum": Entry(gems.sum, torch.sum, ROWS),
    "mean": Entry(lambda x: gems.mean_dim(x, [1]), lambda x: x.mean(1), ROWS),
    "std": Entry(lambda x: gems.std(x, [1]), lambda x: x.std(1), ROWS),
    "var_mean": Entry(gems.var_mean, torch.var_mean, ROWS),
    "vector_norm": Entry(gems.vector_norm, torch.linalg.vector_norm, ROWS),
    "mse_loss": Entry(gems.mse_loss, lambda x, y: F.mse_loss(x, y), ROWS, ROWS),
    "dot": Entry(gems.dot, torch.dot, WEIGHT, WEIGHT),
    "mv": Entry(gems.mv, torch.mv, ROWS, WEIGHT),
    "bmm": Entry(gems.bmm, torch.bmm, [2, 8, 32], [2, 32, 16]),
    "addmm": Entry(gems.addmm, torch.addmm, [16], [8, 32], [32, 16]),
    "index_select": Entry(
        lambda x, index: gems.index_select(x, 0, index),
        lambda x, index: x.index_select(0, index),
        [8, 32],
        labels(4, 8),
    ),
    "index_add": Entry(
        lambda x, index, source: gems.index_add(x, 0, index, source),
        lambda x, index, source: x.index_add(0, index, source),
        *([8, 32], torch.tensor([5, 0, 2, 7]), ROWS),
    ),
    "embedding": Entry(gems.embedding, lambda weight, index: F.embedding(index, weight), [8, 32], labels(4, 8)),
}
