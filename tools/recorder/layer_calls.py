"""Calls of activations, dropout, normalizations and attention."""

import math
from typing import Any

import torch

from .draw import FLOATS, Call, Draw, Generator


def activation(d: Draw) -> Call:
    x = d.tensor(d.shape(0, 4), d.dtype(d.choice(FLOATS)), specials=True)
    if x.dtype in (torch.float32, torch.float64) and d.chance(0.2):
        x = x * 30

    def numbers(most: int) -> list[Any]:
        return [1 + 2j if d.slips() else d.choice([1, 2, 0.5, 0.3, -1.5]) for _ in range(d.randint(0, most))]

    in_place = "_" * d.chance(0.3)
    any_dtype = d.tensor(x.shape, specials=True)
    slopes = d.tensor(d.near(d.choice([[], [1], x.shape[1:2], x.shape[1:2]])), d.dtype(x.dtype))
    approximate = "erf" if d.slips() else d.choice(["none", "tanh"])
    call = d.choice(
        [
            Call("gelu" + in_place, [d.tensor(x.shape, x.dtype)], {"approximate": approximate}),
            *(Call(name + in_place, [x]) for name in ("silu", "mish", "selu", "hardsigmoid", "hardswish")),
            *(Call(name + in_place, [x, *numbers(1)]) for name in ("leaky_relu", "celu")),
            Call("elu" + in_place, [x, *numbers(3)]),
            Call("hardtanh" + in_place, [any_dtype, *(d.number(x.dtype) for _ in range(d.randint(0, 2)))]),
            Call("relu6" + in_place, [any_dtype]),
            Call("softplus", [x, *numbers(2)]),
            Call("log_sigmoid", [x]),
            Call("threshold" + in_place, [any_dtype.clone(), *(d.number(any_dtype.dtype) for _ in range(2))]),
            *(Call(name, [x, *numbers(1)]) for name in ("hardshrink", "softshrink")),
            Call("glu", [x, d.dim(x.dim())]),
            Call("prelu", [x, slopes]),
        ]
    )
    call.rounds = True
    if not in_place and call.op not in ("selu", "celu", "relu6", "prelu") and d.chance(0.3):
        call.op += ".out"
        out = d.target([0] if d.chance(0.3) else x.shape, call.args[0].dtype)
        # oneDNN writes nothing to an `out` with gaps.
        call.kwargs["out"] = out.contiguous() if call.op == "gelu.out" else out
    return call


def dropout(d: Draw) -> Call:
    x = d.tensor(d.shape(), d.choice([d.dtype(), torch.float32]), specials=True)
    train = d.chance(0.5)
    p = 1.5 if d.slips() else d.choice([0.0, 1.0] if train else [0.0, 0.3, 1.0])
    if d.chance(0.2):
        return Call("native_dropout", [x, p, d.choice([None, True]) if train else False])
    name = d.choice(["dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"])
    return Call(name + "_" * d.chance(0.4), [x, p, train])


def image(d: Draw, shape: list[int], dtype: Any, specials: bool = False) -> Any:
    """Often with its channels last."""
    x = d.tensor(shape, dtype, specials)
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if len(shape) > 2 and d.chance(0.3) else x


def norm_dtypes(d: Draw) -> tuple[Any, Any, float]:
    """Of the input and of the parameters, and an `eps` that does not magnify the rounding errors of a constant row."""
    dtype = d.dtype(d.choice(FLOATS))
    is_mixed = dtype in (torch.float16, torch.bfloat16) and d.chance(0.4)
    return dtype, torch.float32 if is_mixed else dtype, d.choice([0.1, 0.5, 1e-5 if dtype == torch.float64 else 0.25])


def sample_norm(d: Draw) -> Call:
    dtype, parameter_dtype, eps = norm_dtypes(d)
    x = image(d, d.shape(1, 4), dtype)
    last = list(x.shape[-d.randint(1, 2) :])

    def parameter(shape: list[int]) -> Any:
        return d.tensor(d.near(shape), d.dtype(parameter_dtype)) if d.chance(0.7) else None

    groups, samples, pixels = d.randint(1, 3), d.size(), d.shape(0, 2)
    channels = groups * d.randint(1, 2)
    grouped = image(d, [samples if dtype in FLOATS else 1, channels, *pixels], dtype)
    samples = len(grouped)
    with d.careful(samples == 0):
        scales = [parameter([channels]), parameter([channels])]
    groups += d.slips()
    call = d.choice(
        [
            Call(
                d.choice(["layer_norm", "native_layer_norm"]), [x, d.near(last), parameter(last), parameter(last), eps]
            ),
            Call("rms_norm", [x, d.near(last), parameter(last), d.choice([eps, None])]),
            Call("group_norm", [grouped, groups, *scales, eps]),
            Call("native_group_norm", [grouped, *scales, samples, channels, math.prod(pixels), groups, eps]),
        ]
    )
    call.rounds = True
    return call


def batch_norm(d: Draw) -> Call:
    dtype, parameter_dtype, eps = norm_dtypes(d)
    channels = d.randint(1, 3)
    x = image(d, [d.size(), channels, *(d.randint(1, 3) for _ in range(d.randint(0, 2)))], dtype)
    with d.careful(x.numel() == 0):
        scales = [d.tensor([channels], d.dtype(parameter_dtype)) if d.chance(0.7) else None for _ in range(2)]
    running = [d.target([channels], parameter_dtype), d.target([channels], parameter_dtype)]
    if parameter_dtype != torch.bool:
        running[1] = running[1].abs()
    packed = [statistic.contiguous() for statistic in running]
    training = d.chance(0.4)
    unless_training = [None, None] if training or d.slips() else running
    # Only `batch_norm` checks lengths; its kernels would read out of bounds.
    checked = [d.tensor([channels + 1], parameter_dtype) if d.slips() and x.numel() else scales[0], scales[1]]
    if x.numel() and all(t is None or t.dtype == dtype for t in scales + running) and d.chance(0.2):
        return Call("instance_norm", [x, *scales, *unless_training, training, 0.1, eps, True], rounds=True)
    call = d.choice(
        [
            Call("batch_norm", [x, *checked, *unless_training, training, 0.1, eps, True]),
            Call("native_batch_norm", [x, *scales, *([None, None] if training else running), training, 0.1, eps]),
            Call("_native_batch_norm_legit", [x, *scales, *running, False, 0.1, eps]),
            Call("_native_batch_norm_legit.no_stats", [x, *scales, True, 0.1, eps]),
            Call("_native_batch_norm_legit_no_training", [x, *scales, *running, 0.1, eps]),
            Call("_native_batch_norm_legit_functional", [x, *scales, *packed, training, 0.3, eps]),
        ]
    )
    call.rounds = True
    return call


def attention_mask(d: Draw, shape: list[int], dtype: Any) -> Any:
    shape = [1 if d.chance(0.2) else size for size in shape[d.randint(0, len(shape) - 2) :]]
    shape[-1] += d.slips()
    allowed = d.tensor(shape, torch.bool)
    if d.chance(0.5):
        return allowed
    added = d.tensor(shape, d.choice([dtype, dtype, torch.float64 if d.slips() else dtype]))
    return added.masked_fill(~allowed, -math.inf) if added.is_floating_point() else added


def attention(d: Draw) -> Call:
    queries, keys = d.size(), d.size()
    with d.careful(queries * keys == 0):
        return attention_between(d, queries, keys)


def attention_between(d: Draw, queries: int, keys: int) -> Call:
    dtype = d.dtype(d.choice(FLOATS))
    batch = [d.randint(1, 2) for _ in range(d.choice([0, 1, 2, 2, 2, 3]))]
    has_groups = d.chance(0.3) if batch else d.slips()
    shared = [1 if d.chance(0.1) else size for size in batch]
    if has_groups and batch:
        batch[-1] = batch[-1] * d.randint(1, 2) + d.slips()
    width = d.randint(1, 3)

    def operand(*shape: int) -> Any:
        x = d.tensor(shape, d.dtype(dtype))
        x = x / 2 if x.is_floating_point() else x
        return x.transpose(-3, -2).contiguous().transpose(-3, -2) if len(shape) > 2 and d.chance(0.5) else x

    query, key = operand(*batch, queries, width), operand(*shared, keys, width + d.slips())
    value = operand(*shared, keys, width if d.chance(0.8) else d.randint(1, 3))
    mask = attention_mask(d, [*batch, queries, keys], dtype) if d.chance(0.5) else None
    is_causal = d.chance(0.5) if mask is None else d.slips()
    return Call(
        "scaled_dot_product_attention",
        [query, key, value, mask, 1.0 if d.slips() else 0.0, is_causal],
        {"scale": d.choice([None, None, 0.3, 1.0]), "enable_gqa": has_groups},
        rounds=True,
    )


def safe_softmax(d: Draw) -> Call:
    x = d.tensor(d.shape(), d.dtype(d.choice(FLOATS)), specials=True)
    if x.is_floating_point():
        x = d.laid_out(x.masked_fill(d.tensor(d.choice([x.shape, x.shape[-1:]]), torch.bool), -math.inf))
    return Call("_safe_softmax", [x, d.dim(x.dim()), d.choice([None, None, torch.float32, torch.float64])], rounds=True)


GENERATORS: dict[str, list[Generator]] = {
    "activations": [activation, activation, activation, dropout],
    "normalizations": [sample_norm, batch_norm],
    "attention": [attention, attention, attention, safe_softmax],
}
