"""liger-kernel: fused layers and losses for training, with their gradients."""

from typing import Any

import torch
import torch.nn.functional as F

from .entries import Entry, labels, learned, rms_normed, rotated

# isort: split
from liger_kernel.transformers import functional as liger

ROWS, WEIGHT = [4, 32], [32]
# It says that it overwrites its logits with their gradient, and by default the upstream gradient too.
IN_PLACE: dict[str, Any] = {"grad": True, "skip": ["inputs", "second backward", "dtype"]}
LOSS: dict[str, Any] = {"grad": True, "skip": ["second backward", "dtype"]}


def distributions(x: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return x.double().softmax(-1), y.double().softmax(-1)


def log_distributions(x: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return x.double().clamp(-8, 8).log_softmax(-1), y.double().clamp(-8, 8).log_softmax(-1)


def jensen_shannon(log_q: torch.Tensor, log_p: torch.Tensor) -> torch.Tensor:
    log_mean = torch.logaddexp(log_p, log_q) - torch.tensor(2.0).log().item()
    return (log_p.exp() * (log_p - log_mean) + log_q.exp() * (log_q - log_mean)).sum() / (2 * log_p.shape[0])


def sparsemax(x: torch.Tensor) -> torch.Tensor:
    ranks = torch.arange(1, x.shape[-1] + 1)
    thresholds = (x.float().sort(descending=True).values.cumsum(-1) - 1) / ranks
    return (x.float() - thresholds.amax(-1, keepdim=True)).relu().to(x.dtype)


def poly_norm(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    first, second, third = weight.float().unbind()
    wide = x.float()
    return (first * rms_normed(wide**3) + second * rms_normed(wide**2) + third * rms_normed(wide) + bias).to(x.dtype)


def liger_rope(q: torch.Tensor, k: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> Any:
    """It rotates `q` and `k` in place if their tokens are outermost."""
    return liger.liger_rope(q.clone(), k.clone(), cos.repeat(1, 2)[None], sin.repeat(1, 2)[None])


def rope(q: torch.Tensor, k: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> Any:
    torch._check(q.shape[0] == k.shape[0])
    return rotated(q, cos, sin), rotated(k, cos, sin)


def neighborhood_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    torch._check(q.shape == k.shape == v.shape)
    places = torch.arange(q.shape[2])
    return F.scaled_dot_product_attention(q, k, v, (places[:, None] - places).abs() <= 3)


def multi_token_attention(scores: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    torch._check(scores.shape[2] == scores.shape[3])
    is_future = torch.ones(scores.shape[2:], dtype=torch.bool).triu(1)
    shares = scores.masked_fill(is_future, -torch.inf).softmax(-1)
    return F.conv2d(F.pad(shares, (1, 1, 2, 0)), weight).masked_fill(is_future, 0)


def cross_entropy(**options: Any) -> Entry:
    return Entry(
        lambda x, target: liger.liger_cross_entropy(x, target, **options),
        lambda x, target: F.cross_entropy(x, target, **options),
        *(ROWS, labels(4, 32)),
        **IN_PLACE,
    )


def linear_cross_entropy(**options: Any) -> Entry:
    return Entry(
        lambda x, weight, target, bias: liger.liger_fused_linear_cross_entropy(x, weight, target, bias, **options),
        lambda x, weight, target, bias: F.cross_entropy(F.linear(x, weight, bias), target, **options),
        *([8, 16], [32, 16], labels(8, 32), WEIGHT),
        **LOSS,
    )


ENTRIES = {
    "swiglu": Entry(liger.liger_swiglu, lambda a, b: F.silu(a) * b, ROWS, ROWS, **IN_PLACE),
    "geglu": Entry(liger.liger_geglu, lambda a, b: F.gelu(a, approximate="tanh") * b, ROWS, ROWS, **IN_PLACE),
    "relu_squared": Entry(liger.liger_relu_squared, lambda x: x.relu().square(), ROWS, grad=True),
    "softmax": Entry(liger.liger_softmax, lambda x: x.softmax(-1), ROWS, grad=True),
    "sparsemax": Entry(liger.liger_sparsemax, sparsemax, ROWS),
    "rms_norm": Entry(
        lambda x, weight: liger.liger_rms_norm(x, weight, 1e-6, in_place=False),
        lambda x, weight: rms_normed(x) * weight,
        *(ROWS, WEIGHT),
        grad=True,
    ),
    "fused_add_rms_norm": Entry(
        lambda x, residual, weight: liger.liger_fused_add_rms_norm(x, residual, weight, 1e-6, in_place=False),
        lambda x, residual, weight: (rms_normed(x + residual) * weight, x + residual),
        *(ROWS, ROWS, WEIGHT),
        grad=True,
    ),
    "layer_norm": Entry(
        liger.liger_layer_norm,
        lambda x, weight, bias, eps: F.layer_norm(x, x.shape[-1:], weight, bias, eps),
        *(ROWS, WEIGHT, WEIGHT, 1e-6),
        grad=True,
    ),
    "group_norm": Entry(
        lambda x, weight, bias: liger.liger_group_norm(x, weight, bias, x.shape[1], 2, 1e-6),
        lambda x, weight, bias: F.group_norm(x, 2, weight, bias, 1e-6),
        *([2, 4, 16], [4], [4]),
        grad=True,
    ),
    "poly_norm": Entry(
        lambda x, weight, bias: liger.liger_poly_norm(x, weight, bias, in_place=False),
        poly_norm,
        *(ROWS, [3], []),
        dynamic_shapes={"weight": None},
        grad=True,
    ),
    "dyt": Entry(
        liger.liger_dyt,
        lambda x, alpha, gamma, beta: (alpha * x).tanh() * gamma + beta,
        *(ROWS, [1], WEIGHT, WEIGHT),
        grad=True,
    ),
    "rope": Entry(liger_rope, rope, learned(2, 4, 8, 16), learned(2, 2, 8, 16), [8, 8], [8, 8], **IN_PLACE),
    "cross_entropy": cross_entropy(),
    "cross_entropy, unreduced": cross_entropy(reduction="none"),
    "cross_entropy, smoothed": cross_entropy(label_smoothing=0.1),
    "cross_entropy, weighted": Entry(
        lambda x, target, weight: liger.liger_cross_entropy(x, target, weight, label_smoothing=0.1),
        lambda x, target, weight: F.cross_entropy(x, target, weight, label_smoothing=0.1),
        *(learned(4, 32), labels(4, 32), torch.linspace(0.5, 2, 32)),
        prepare=lambda x, target, weight: (x, target, weight.abs().clamp(0.1, 10)),
        **IN_PLACE,
    ),
    "linear_cross_entropy": linear_cross_entropy(),
    "linear_cross_entropy, unreduced": linear_cross_entropy(reduction="none"),
    "kl_div": Entry(
        lambda x, target: liger.liger_kl_div(x, target, reduction="batchmean", log_target=True),
        lambda x, target: F.kl_div(x, target, reduction="batchmean", log_target=True),
        *(learned(4, 32), ROWS),
        prepare=log_distributions,
        **LOSS,
    ),
    "kl_div, unreduced": Entry(
        lambda x, target: liger.liger_kl_div(x, target, reduction="none", log_target=True),
        lambda x, target: F.kl_div(x, target, reduction="none", log_target=True),
        *(learned(4, 32), ROWS),
        prepare=log_distributions,
        **LOSS,
    ),
    "jsd": Entry(liger.liger_jsd, jensen_shannon, learned(4, 32), ROWS, prepare=log_distributions, **LOSS),
    "tvd": Entry(
        liger.liger_tvd, lambda p, q: (p - q).abs().mean() / 2, learned(4, 32), ROWS, prepare=distributions, **LOSS
    ),
    "neighborhood_attention": Entry(
        liger.liger_fused_neighborhood_attention, neighborhood_attention, *[[2, 2, 16, 16]] * 3, grad=True, tf32=True
    ),
    "multi_token_attention": Entry(
        lambda scores, weight: liger.liger_multi_token_attention(scores, weight, padding=1),
        multi_token_attention,
        *([2, 4, 8, 8], [4, 4, 3, 3]),
        dynamic_shapes={"weight": None},
        grad=True,
        tf32=True,
    ),
}
