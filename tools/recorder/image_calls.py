"""Calls of the ops that work along spatial dims: convolutions, pooling, padding and upsampling."""

from typing import Any

import torch

from .draw import FLOATS, Call, Draw, Generator
from .layer_calls import image


def per_axis(d: Draw, axes: int, least: int, most: int) -> list[int]:
    """Now and then one entry that stands for all."""
    if d.slips() and d.chance(0.3):
        return d.choice([[least - 1] * axes, [least] * (axes + 1)])
    return [d.randint(least, most) for _ in range(1 if d.chance(0.2) else axes)]


def lengths(d: Draw, axes: int) -> list[int]:
    return [d.randint(1, [8, 5, 3][axes - 1]) for _ in range(axes)]


def batch(d: Draw) -> int:
    return d.choices([0, 1, 2], [1, 12, 10])[0]


def convolution(d: Draw) -> Call:
    samples = batch(d)
    with d.careful(samples == 0):
        return convolution_of(d, samples)


def convolution_of(d: Draw, samples: int) -> Call:
    axes, groups, transposed = d.choice([1, 2, 2, 3]), d.choice([1, 1, 2]), d.chance(0.35)
    dtype = d.choice([*FLOATS, torch.float32, torch.int64, d.dtype()])
    inputs, outputs = d.randint(1, 2), d.randint(1, 2)
    kernel = [d.randint(1, 2 if axes == 3 else 3) for _ in range(axes)]
    if kernel[1:] == [1, 1]:
        kernel[-1] = 2  # With such a kernel, the result's layout depends on the number of threads.
    inputs += dtype.is_complex and axes == 1  # The layout of one channel's real parts is an accident.
    x = image(d, [samples, groups * inputs + d.slips(), *lengths(d, axes)], dtype)
    filters = [groups * inputs, outputs] if transposed else [groups * outputs, inputs]
    weight = image(d, filters + kernel, d.dtype(dtype))
    bias = d.tensor(d.near([groups * outputs]), dtype) if d.chance(0.6) else None
    stride, padding, dilation = per_axis(d, axes, 1, 2), per_axis(d, axes, 0, 1), per_axis(d, axes, 1, d.randint(1, 2))
    if transposed and dtype != torch.int64 and min(x.shape[2:]) < 3:
        padding = [0]  # oneDNN lets the padding leave exactly nothing.
    if axes == 3 and dtype == torch.float32 and 1 in kernel:
        padding = [0]  # oneDNN can crash on a window that holds nothing but padding.
    if transposed and 0 in dilation:
        dilation = [1]  # oneDNN does not check it.
    extra = [d.randint(0, step - 1) + (axes < 3 and d.slips()) if step > 0 else 0 for step in stride]
    if d.chance(0.3):
        args = [x, weight, bias, stride, padding, dilation, transposed, extra, groups]
        return Call("convolution", args, rounds=True)
    if x.size(0) and d.chance(0.2):
        x = x[0]
    if transposed:
        name = f"conv_transpose{axes}d" + ".input" * (axes > 1)
        return Call(name, [x, weight, bias, stride, padding, extra, groups, dilation], rounds=True)
    if d.chance(0.5):
        return Call(f"conv{axes}d", [x, weight, bias, stride, padding, dilation, groups], rounds=True)
    mode = "full" if d.slips() else d.choice(["same", "same", "valid"])
    stride = [1] * axes if mode == "same" and not d.slips() else stride
    return Call(f"conv{axes}d.padding", [x, weight, bias, stride, mode, dilation, groups], rounds=True)


def pool_input(d: Draw, axes: int, dtype: Any = None) -> Any:
    dtype = dtype or d.choice([*FLOATS, *FLOATS, torch.int64, d.dtype()])
    shape = [batch(d), d.randint(1, 2), *lengths(d, axes)]
    if d.slips():
        shape[d.randrange(len(shape))] = 0
    if d.chance(0.25):
        return d.tensor(shape[1 + d.slips() :], dtype, specials=True).contiguous()
    return image(d, shape, dtype, specials=True)


def pool(d: Draw) -> Call:
    axes = d.choice([1, 2, 2, 3])
    x, kernel = pool_input(d, axes), per_axis(d, axes, 1, 2 if axes == 3 else 3)
    stride = d.choice([[], per_axis(d, axes, 1, 3), per_axis(d, axes, 1, 2)])
    padding = [d.randint(0, size // 2) + d.chance(0.02) for size in kernel]
    ceil_mode = d.chance(0.4)
    if d.chance(0.6):
        if axes == 3 and x.is_floating_point():
            x = x.clamp(min=-9)  # With channels last, a window of minus infinity gets an index outside it.
        # A dilated window can step over an input of one element, and then has no position to give.
        dilation = per_axis(d, axes, 1, 2 if min(x.shape[-axes:], default=0) > 1 else 1)
        return Call(
            f"max_pool{axes}d" + "_with_indices" * d.chance(0.5), [x, kernel, stride, padding, dilation, ceil_mode]
        )
    divisor = [0 if d.slips() else d.choice([None, None, 3, -2])] * (axes > 1)
    return Call(f"avg_pool{axes}d", [x, kernel, stride, padding, ceil_mode, d.chance(0.5), *divisor], rounds=True)


def adaptive_pool(d: Draw) -> Call:
    axes = d.choice([1, 2, 2, 3])
    sizes = (
        [1] * axes if d.chance(0.2) else d.near([d.randint(1 - d.slips(), 2 if axes == 3 else 4) for _ in range(axes)])
    )
    name = d.choice(["adaptive_avg", "_adaptive_avg" if axes > 1 else "adaptive_avg", "adaptive_max"])
    return Call(f"{name}_pool{axes}d", [pool_input(d, axes), sizes], rounds="avg" in name)


def padding(d: Draw) -> Call:
    axes = d.choice([1, 2, 2, 3])
    amounts = d.near(
        [d.choice([0, 0, 1, 1, 1, 2, -1][: 5 if axes == 3 and d.chance(0.7) else 7]) for _ in range(2 * axes)]
    )
    x, anything = pool_input(d, axes, d.dtype()), image(d, d.shape(axes - d.slips(), 4), d.dtype())
    mode = "mirror" if d.slips() else d.choice(["reflect", "replicate", "circular"])
    # PyTorch does not check that what a cut leaves is enough to go around.
    around = [abs(amount) for amount in amounts] if mode == "circular" and min(x.shape[-axes:]) < 3 else amounts
    return d.choice(
        [
            Call("constant_pad_nd", [anything, amounts, d.number(anything.dtype)]),
            Call("pad", [anything, amounts, "constant", d.choice([None, 1.0, 2.5])]),
            Call("pad", [x, around, mode, 1.0 if d.slips() else None]),
            Call(f"{d.choice(['reflection', 'replication'])}_pad{axes}d", [x, amounts]),
        ]
    )


def upsampling(d: Draw) -> Call:
    axes, interpolates = d.choice([1, 2, 2, 3]), d.chance(0.5)
    dtype = d.choice(
        [*FLOATS, torch.int32 if d.slips() else torch.float32, torch.float32 if interpolates else torch.uint8]
    )
    x = image(d, d.near([batch(d), d.choice([1, 1, 2, 4]), *lengths(d, axes)]), dtype)
    method = ["linear", d.choice(["bilinear", "bicubic"]), "trilinear"][axes - 1] if interpolates else "nearest"
    name = f"upsample_{method}{axes}d"
    corners = [d.chance(0.5)] * interpolates
    sizes = d.near([size - d.slips() for size in lengths(d, axes)])
    factors = [d.choice([0.5, 0.7, 1.0, 1.2, 1.5, 1.7, 2.0, 2.2]) for _ in range(axes)]
    call = d.choice(
        [
            Call(name + ".vec", [x, sizes, *corners, factors if d.slips() else None]),
            Call(name + ".vec", [x, None, *corners, factors]),
            Call(name, [x, sizes, *corners]),
            Call(
                name, [x, [int(size * by) for size, by in zip(x.shape[2:], factors, strict=False)], *corners, *factors]
            ),
        ]
    )
    call.rounds = interpolates
    return call


GENERATORS: dict[str, list[Generator]] = {
    "convolutions": [convolution],
    "pooling": [pool, pool, adaptive_pool],
    "resizing": [padding, upsampling],
}
