"""Checks and times the CUDA backend's products, convolutions, attention and transforms beside eager PyTorch.

    python bench/cuda_libraries.py [--only PATTERN] [--kernels]

The shapes are those of ResNet-50, MobileNetV2, BERT and a small Llama. Each pair of figures is primref's and PyTorch's:
the time of a call's kernels in PyTorch's profiler, the time of a call in a loop, and the relative distance from the
result in float64. It fails if primref's error is over twice PyTorch's, or if a second run gives other bits.
"""

import argparse
import functools
import re
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import primref
import torch

Call = tuple[str, str, Callable[[], list[Any]]]
BF16, F16, F32, F64 = torch.bfloat16, torch.float16, torch.float32, torch.float64
PROFILED_RUNS = 5
LOOPED_RUNS = 30


def randn(dtype: torch.dtype, *shape: int) -> torch.Tensor:
    return torch.randn(shape, dtype=dtype, device="cuda")


def short(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def linear(dtype: torch.dtype, rows: int, depth: int, columns: int, has_bias: bool = False) -> Call:
    def operands() -> list[Any]:
        return [randn(dtype, rows, depth), randn(dtype, columns, depth), randn(dtype, columns) if has_bias else None]

    return f"linear {short(dtype)} {rows}x{depth}x{columns}{' bias' * has_bias}", "linear", operands


def products() -> Iterator[Call]:
    for sizes in [(6144, 768, 768), (6144, 768, 3072), (6144, 3072, 768), (32, 2048, 1000)]:
        yield linear(BF16, *sizes, has_bias=True)
    for sizes in [(4096, 2048, 2048), (4096, 2048, 256), (4096, 2048, 5632), (4096, 5632, 2048), (1, 5632, 2048)]:
        yield linear(BF16, *sizes)
    for sizes in [(64, 768, 768), (64, 3072, 768), (6000, 256, 768), (400_000, 64, 64), (30_001, 201, 80)]:
        yield linear(F32, *sizes, has_bias=True)
    for dtype in [F16, F64, torch.complex64]:
        yield linear(dtype, 65, 20_001, 67, has_bias=True)
    yield "bmm, one right", "bmm", lambda: [randn(F16, 40, 64, 300).mT, randn(F16, 1, 64, 72).expand(40, -1, -1)]
    yield "bmm, 70,000 batches", "bmm", lambda: [randn(F32, 70_000, 5, 6), randn(F32, 70_000, 6, 7)]


def convolution(
    dtype: torch.dtype, shape: tuple[int, ...], outputs: int, taps: int, stride: int = 1, groups: int = 1, how: str = ""
) -> Call:
    """`how` has the words bias, transposed and contiguous, if they apply. Otherwise the channels are last."""
    axes, transposed = len(shape) - 2, "transposed" in how

    def laid_out(*sizes: int) -> torch.Tensor:
        tensor = randn(dtype, *sizes)
        return tensor if "contiguous" in how else tensor.movedim(1, -1).contiguous().movedim(-1, 1)

    def operands() -> list[Any]:
        channels = (shape[1], outputs // groups) if transposed else (outputs, shape[1] // groups)
        tensors = [
            laid_out(*shape),
            laid_out(*channels, *[taps] * axes),
            randn(dtype, outputs) if "bias" in how else None,
        ]
        return [*tensors, [stride] * axes, [taps // 2] * axes, [1] * axes, transposed, [0] * axes, groups]

    name = f"conv {short(dtype)} {'x'.join(map(str, shape))} to {outputs} k{taps} s{stride} g{groups} {how}"
    return name, "convolution", operands


def convolutions() -> Iterator[Call]:
    resnet = [(3, 224, 64, 7, 2), (64, 56, 256, 1, 1), (64, 56, 64, 3, 1), (128, 56, 128, 3, 2), (256, 14, 256, 3, 1)]
    resnet += [(1024, 14, 256, 1, 1), (512, 7, 512, 3, 1), (1024, 14, 2048, 1, 2)]
    mobilenet = [(3, 224, 32, 3, 2), (16, 112, 96, 1, 1), (144, 56, 24, 1, 1)]
    for channels, side, outputs, taps, stride in resnet + mobilenet:
        yield convolution(BF16, (32, channels, side, side), outputs, taps, stride)
    for channels, side, stride in [(32, 112, 1), (96, 112, 2), (384, 14, 1)]:
        yield convolution(BF16, (32, channels, side, side), channels, 3, stride, channels)
    for dtype, how in [(BF16, "contiguous"), (BF16, "bias"), (F16, "bias contiguous"), (F32, "contiguous"), (F32, "")]:
        yield convolution(dtype, (8, 64, 56, 56), 64, 3, how=how)
        yield convolution(dtype, (8, 96, 56, 56), 96, 3, groups=96, how=how)
        yield convolution(dtype, (8, 64, 28, 28), 32, 4, 2, how=f"transposed {how}")
    yield convolution(F16, (4, 16, 20, 20, 20), 32, 3, groups=2)
    yield convolution(F32, (4, 80, 3000), 384, 3, how="bias contiguous")
    yield convolution(F64, (4, 16, 40, 40), 32, 3, how="contiguous")


def attention(
    dtype: torch.dtype, batch: int, heads: tuple[int, int], lengths: tuple[int, int], width: int, mask: str = ""
) -> Call:
    """The two heads and the two lengths are the query's and the key's."""

    def operands() -> list[Any]:
        joined = randn(dtype, batch, max(lengths), heads[0] + 2 * heads[1], width).transpose(1, 2)
        query, key, value = joined.split([heads[0], heads[1], heads[1]], 1)
        bias = None
        if mask not in ("", "causal"):
            is_seen = torch.rand(batch, 1, 1 if mask == "padding" else lengths[0], lengths[1], device="cuda") < 0.7
            is_seen[:, :, 3:4] = False
            least = torch.zeros_like(is_seen, dtype=dtype).masked_fill(~is_seen, torch.finfo(dtype).min)
            bias = least if mask == "least" else is_seen
        return [query[:, :, : lengths[0]], key, value, bias, 0.0, mask == "causal"]

    name = f"attention {short(dtype)} {batch}x{heads[0]}/{heads[1]}x{lengths[0]}/{lengths[1]}x{width} {mask}"
    return name, "scaled_dot_product_attention", operands


def attentions() -> Iterator[Call]:
    yield attention(F32, 1, (4, 4), (6000, 6000), 64, "causal")
    yield attention(F32, 2, (8, 8), (2048, 2048), 128, "causal")
    yield attention(F32, 16, (12, 12), (384, 384), 64, "bool")
    yield attention(F32, 1, (12, 12), (64, 64), 64)
    yield attention(BF16, 1, (32, 4), (4096, 4096), 64, "causal")
    for mask in ["", "bool", "least", "padding"]:
        yield attention(BF16, 16, (12, 12), (384, 384), 64, mask)
    yield attention(F16, 4, (8, 2), (333, 1001), 128, "bool")
    yield attention(BF16, 1, (32, 4), (1, 4096), 64)
    yield attention(BF16, 32, (32, 8), (1, 4096), 128)


def transforms() -> Iterator[Call]:
    yield "rfft 30,001x400", "_fft_r2c", lambda: [randn(F32, 30_001, 400), [1], 0, True]
    yield "irfft2 64x512x512", "_fft_c2r", lambda: [torch.fft.rfft2(randn(F32, 64, 512, 512)), [1, 2], 2, 512]
    yield "fft 1,009x500 by columns", "_fft_c2c", lambda: [randn(torch.complex128, 1009, 500), [0], 1, True]


def run(library: Any, op: str, args: list[Any]) -> torch.Tensor:
    keywords = {"enable_gqa": args[0].size(1) != args[1].size(1)} if "attention" in op else {}
    return torch.from_dlpack(getattr(library.ops.aten, op).default(*args, **keywords))


def in_float64(value: Any) -> Any:
    is_inexact = isinstance(value, torch.Tensor) and value.dtype != torch.bool
    return value.to(torch.promote_types(value.dtype, F64)) if is_inexact else value


def kernels_of(call: Callable[[], object]) -> tuple[float, str]:
    """The microseconds that one call's kernels take, and their names."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(PROFILED_RUNS):
            call()
        torch.cuda.synchronize()
    events = [event for event in profile.key_averages() if event.device_time_total > 0]
    names = "; ".join(f"{event.device_time_total / PROFILED_RUNS:.1f} {event.key[:90]}" for event in events)
    return sum(event.device_time_total for event in events) / PROFILED_RUNS, names


def microseconds(call: Callable[[], object]) -> float:
    """For each of many calls in a row."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(LOOPED_RUNS):
        call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / LOOPED_RUNS * 1e6


def report(name: str, op: str, args: list[Any], shows_kernels: bool) -> bool:
    ours, peer = (functools.partial(run, library, op, args) for library in (primref, torch))
    exact = run(torch, op, [in_float64(arg) for arg in args])
    torch.cuda.synchronize()
    start = time.perf_counter()
    result = ours()
    first_ms = (time.perf_counter() - start) * 1e3
    errors = [float((values - exact).norm() / exact.norm()) for values in (result, peer())]
    is_right = errors[0] <= max(2 * errors[1], 1e-14) and torch.equal(result, ours())
    (our_time, our_kernels), (peer_time, peer_kernels) = kernels_of(ours), kernels_of(peer)
    print(
        f"{name:70}{our_time:8.1f}{peer_time:8.1f} us  looped {microseconds(ours):7.1f}{microseconds(peer):7.1f}"
        f"  errors {errors[0]:.1e} {errors[1]:.1e}  first {first_ms:4.0f} ms{'' if is_right else '  WRONG'}",
        flush=True,
    )
    if shows_kernels:
        print(f"    primref: {our_kernels}\n    PyTorch: {peer_kernels}")
    return is_right


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    cli.add_argument("--only", default="", help="a regular expression that a row's name must contain")
    cli.add_argument("--kernels", action="store_true", help="name the kernels that each call runs")
    options = cli.parse_args()
    torch.backends.cudnn.allow_tf32 = False
    outcomes = []
    for name, op, operands in [*products(), *convolutions(), *transforms(), *attentions()]:
        if not re.search(options.only, name):
            continue
        torch.manual_seed(0)
        try:
            outcomes.append(report(name, op, operands(), options.kernels))
        except (OSError, RuntimeError) as error:
            outcomes.append(False)
            print(f"{name}: {error}", flush=True)
    print(f"{len(outcomes)} calls, {outcomes.count(False)} wrong")
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
