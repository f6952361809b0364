"""Checks and times the CUDA backend's elementwise ops, reductions, running sums, sorts and draws beside eager PyTorch.

    python bench/cuda_prims.py [--only PATTERN] [--kernels]

A time is the sum of a call's kernels, and a rate counts each operand and result once. It fails if a result differs from
PyTorch's by more than rounding explains, or if a second run gives other bits.
"""

import argparse
import functools
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import primref
import torch
from cuda_libraries import BF16, F32, F64, kernels_of

Call = tuple[str, str, Callable[[], list[Any]]]
ROWS, COLUMNS = 40_000, 768


def matrix(dtype: torch.dtype, rows: int = ROWS, columns: int = COLUMNS) -> torch.Tensor:
    return (torch.randn(rows, columns, device="cuda") * (1 if dtype.is_floating_point else 100)).to(dtype)


def calls_in(dtype: torch.dtype) -> Iterator[Call]:
    x = functools.partial(matrix, dtype)

    def with_dims(dims: list[int]) -> list[Any]:
        return [x(), dims]

    yield "add", "add.Tensor", lambda: [x(), x()]
    yield "add a row, 1,001 wide", "add.Tensor", lambda: [x(ROWS, 1001), x(1, 1001)]
    yield "mul by a column", "mul.Tensor", lambda: [x(), x(ROWS, 1)]
    yield "lt", "lt.Scalar", lambda: [x(), 0]
    yield "where", "where.self", lambda: [x() > 0, x(), x()]
    yield "convert", "copy_.default", lambda: [matrix(torch.float16), x()]
    for dims in ([0], [1], [0, 1]):
        yield f"sum over {dims}", "sum.dim_IntList", functools.partial(with_dims, dims)
    yield "amax of rows, 64 wide", "amax.default", lambda: [x(12 * ROWS, 64), [1]]
    yield "cumsum of rows", "cumsum.default", lambda: [x(), 1]
    yield "sort of rows", "sort.default", lambda: [x(4000)]
    yield "sort of rows, 64 wide", "sort.default", lambda: [x(ROWS, 64)]
    yield "sort of one line", "sort.default", lambda: [x(8000).flatten()]
    if dtype.is_floating_point:
        for name in ("exp", "tanh", "sin"):
            yield name, f"{name}.default", lambda: [x()]


def run(library: Any, op: str, args: list[Any]) -> torch.Tensor:
    name, overload = op.split(".")
    result = getattr(getattr(library.ops.aten, name), overload)(*args)
    return torch.from_dlpack(result[-1] if isinstance(result, tuple) else result)


def is_right(op: str, args: list[Any]) -> bool:
    result = run(primref, op, args).clone()
    if op == "sort.default":
        expected = args[0].sort(stable=True).indices
    else:
        expected = run(torch, op, [args[0].double(), *args[1:]] if "sum" in op else args)
    limit = 4 * torch.finfo(result.dtype).eps if result.is_floating_point() else 0
    terms = args[0].double().norm() if "sum" in op else 0
    is_close = (result.double() - expected.double()).norm() <= limit * (expected.double().norm() + 4 * terms)
    return bool(is_close) and torch.equal(result, run(primref, op, args))


def report(name: str, op: str, args: list[Any], shows_kernels: bool) -> bool:
    passes = is_right(op, args)
    tensors = {arg.data_ptr(): arg.nbytes for arg in [*args, run(torch, op, args)] if isinstance(arg, torch.Tensor)}
    (ours, kernels), (peer, _) = (kernels_of(functools.partial(run, library, op, args)) for library in (primref, torch))
    rate = sum(tensors.values()) / ours / 1e6
    print(f"{name:36}{ours:8.1f}{peer:8.1f} us {peer / ours:5.2f}x {rate:5.2f} TB/s{'' if passes else '  WRONG'}")
    if shows_kernels:
        print(f"    {kernels}")
    return passes


def report_draws(dtype: torch.dtype) -> bool:
    """The mean and the deviation of 30 million draws must be right to three places, less what rounding down loses."""
    passes = True
    for name, mean, deviation in (("rand", 0.5, 12**-0.5), ("randn", 0, 1)):
        draw = functools.partial(getattr(primref.ops.aten, name).default, [ROWS, COLUMNS], dtype=dtype, device="cuda")
        values = torch.from_dlpack(draw()).double()
        error = float(max(abs(values.mean() - mean), abs(values.std() - deviation)))
        passes &= error < 1e-3 + torch.finfo(dtype).eps / 4
        print(f"{f'{name} {dtype}':36}{kernels_of(draw)[0]:8.1f} us, moments off by {error:.1e}")
    return passes


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    cli.add_argument("--only", default="", help="a regular expression that a row's name must contain")
    cli.add_argument("--kernels", action="store_true", help="name the kernels that each call runs")
    options = cli.parse_args()
    torch.manual_seed(0)
    verdicts = [report_draws(dtype) for dtype in (F32, BF16, F64)]
    for dtype in (F32, BF16, torch.int64):
        for name, op, operands in calls_in(dtype):
            if re.search(options.only, title := f"{name} {dtype}"):
                verdicts.append(report(title, op, operands(), options.kernels))
    print(f"{len(verdicts)} calls, {verdicts.count(False)} wrong")
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
