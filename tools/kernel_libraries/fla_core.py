"""fla-core: linear attention, and the layers around it. Several are against the references that it ships."""

from typing import Any

import torch
import torch.nn.functional as F

from .entries import Entry, labels, learned, rms_normed, rotated

# isort: split
from fla.modules import activations
from fla.modules.causal_conv1d import causal_conv1d
from fla.modules.fused_cross_entropy import cross_entropy_loss
from fla.modules.fused_kl_div import fused_kl_div_loss
from fla.modules.fused_linear_cross_entropy import fused_linear_cross_entropy_loss
from fla.modules.norm import fused_norm_gate, layernorm, layernorm_gated
from fla.modules.norm.l2norm import l2norm
from fla.modules.rotary import rotary_embedding
from fla.modules.token_shift import token_shift
from fla.ops import hgrn, simple_gla, utils
from fla.ops.attn import parallel_attn
from fla.ops.hgrn.naive import naive_recurrent_hgrn
from fla.ops.simple_gla.naive import naive_recurrent_simple_gla

ROWS, WEIGHT, TOKENS, HEADS = [4, 32], [32], [2, 8, 16], [2, 8, 2, 16]
LOSS: dict[str, Any] = {"grad": True, "skip": ["second backward", "dtype"]}


def with_decay(*tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """The last is the logarithm of a gate."""
    return *tensors[:-1], F.logsigmoid(tensors[-1].float()).clamp(min=-20)


def rotary(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    return rotated(x, cos[:, None], sin[:, None])


def convolved(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    padded = F.pad(x.mT, (weight.shape[1] - 1, 0))
    return F.silu(F.conv1d(padded, weight[:, None], bias, groups=x.shape[2])).mT


def kl_div(x: torch.Tensor, target_x: torch.Tensor, weight: torch.Tensor, target_weight: torch.Tensor) -> torch.Tensor:
    torch._check(x.shape == target_x.shape)
    logs = F.linear(x, weight).log_softmax(-1), F.linear(target_x, target_weight).log_softmax(-1)
    return F.kl_div(*logs, reduction="batchmean", log_target=True)


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    torch._check(q.shape[1] == k.shape[1])
    return F.scaled_dot_product_attention(*(x.transpose(1, 2) for x in (q, k, v)), is_causal=True).transpose(1, 2)


def recurrent(kernel: Any, reference: Any, *example: Any, **options: Any) -> Entry:
    return Entry(
        lambda *tensors: kernel(*tensors)[0],
        lambda *tensors: reference(*tensors)[0],
        *example,
        prepare=with_decay,
        grad=True,
        **options,
    )


DECAYS = -torch.linspace(0.01, 2, 256)
ENTRIES = {
    "swiglu": Entry(activations.swiglu, lambda x, y: F.silu(x) * y, ROWS, ROWS, grad=True),
    "sigmoid": Entry(activations.sigmoid, torch.sigmoid, ROWS, grad=True),
    "logsigmoid": Entry(activations.logsigmoid, lambda x: F.logsigmoid(x), ROWS, grad=True),
    "elu_p1": Entry(activations.elu_p1, lambda x: F.elu(x) + 1, ROWS, grad=True),
    "l2norm": Entry(
        l2norm, lambda x: (x.float() * (x.float().square().sum(-1, True) + 1e-6).rsqrt()).to(x.dtype), ROWS, grad=True
    ),
    "layer_norm": Entry(
        layernorm.layer_norm, lambda x, w, b: F.layer_norm(x, x.shape[-1:], w, b), ROWS, WEIGHT, WEIGHT, grad=True
    ),
    "rms_norm": Entry(
        lambda x, weight, residual: layernorm.rms_norm(x, weight, None, residual, prenorm=True),
        lambda x, weight, residual: layernorm.rms_norm_ref(x, weight, None, residual, prenorm=True, upcast=True),
        *(ROWS, WEIGHT, ROWS),
        grad=True,
        skip=["dtype"],
    ),
    "group_norm": Entry(
        lambda x, weight, bias: layernorm.group_norm(x, weight, bias, num_groups=2),
        lambda x, weight, bias: F.group_norm(x, 2, weight, bias),
        *(ROWS, WEIGHT, WEIGHT),
        grad=True,
    ),
    "rms_norm_gated": Entry(
        lambda x, gate, weight: fused_norm_gate.rms_norm_gated(x, gate, weight, None),
        lambda x, gate, weight: rms_normed(x) * weight * F.silu(gate),
        *(ROWS, ROWS, WEIGHT),
        grad=True,
    ),
    "layernorm_gated": Entry(
        layernorm_gated.layernorm_fn,
        lambda x, weight, bias, z: F.layer_norm(x, x.shape[-1:], weight, bias, 1e-6) * F.silu(z),
        *(ROWS, WEIGHT, WEIGHT, ROWS),
        grad=True,
    ),
    "rotary_embedding": Entry(rotary_embedding, rotary, learned(*HEADS), [8, 8], [8, 8], grad=True),
    "token_shift": Entry(token_shift, lambda x: F.pad(x, (0, 0, 1, 0))[:, :-1] - x, TOKENS, grad=True),
    "causal_conv1d": Entry(
        lambda x, weight, bias: causal_conv1d(x, weight, bias, activation="silu")[0],
        convolved,
        *(TOKENS, [16, 4], [16]),
        grad=True,
    ),
    "cross_entropy": Entry(
        lambda x, target: cross_entropy_loss(x, target, label_smoothing=0.1)[0],
        lambda x, target: F.cross_entropy(x, target, reduction="none", label_smoothing=0.1),
        *(ROWS, labels(4, 32)),
        **LOSS,
    ),
    "linear_cross_entropy": Entry(
        fused_linear_cross_entropy_loss,
        lambda x, target, weight, bias: F.cross_entropy(F.linear(x, weight, bias), target),
        *([8, 16], labels(8, 32), [32, 16], WEIGHT),
        **LOSS,
    ),
    "kl_div": Entry(fused_kl_div_loss, kl_div, learned(8, 16), [8, 16], learned(32, 16), [32, 16], **LOSS),
    "global_cumsum": Entry(utils.chunk_global_cumsum, lambda x: x.float().cumsum(1), HEADS),
    "logsumexp": Entry(utils.logsumexp_fwd, lambda x: x.float().logsumexp(-1), ROWS),
    "softmax": Entry(utils.softmax_fwd, lambda x: x.float().softmax(-1), ROWS),
    "matmul": Entry(utils.matmul, torch.mm, [32, 16], [16, 64], tf32=True),
    "addmm": Entry(utils.addmm, torch.addmm, [32, 64], [32, 16], [16, 64], tf32=True),
    "mean_pooling": Entry(
        lambda x: utils.mean_pooling(x, 16),
        lambda x: torch.stack([chunk.mean(1) for chunk in x.split(16, 1)], 1),
        [2, 32, 4, 16],
        grad=True,
    ),
    "fused_recurrent_hgrn": recurrent(hgrn.fused_recurrent_hgrn, naive_recurrent_hgrn, TOKENS, DECAYS.view(TOKENS)),
    "chunk_hgrn": recurrent(hgrn.chunk_hgrn, naive_recurrent_hgrn, TOKENS, DECAYS.view(TOKENS)),
    "fused_recurrent_simple_gla": recurrent(
        simple_gla.fused_recurrent_simple_gla, naive_recurrent_simple_gla, *[HEADS] * 3, DECAYS[::8].reshape(2, 8, 2)
    ),
    "parallel_attn": Entry(parallel_attn, attention, HEADS, HEADS, HEADS, grad=True, tf32=True),
}
