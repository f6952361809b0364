"""Where an operand's elements lie. The layout "" is dense, with the dims in the example's order."""

import math
from typing import NamedTuple

import torch

HUGE = "huge strides"
# For each layout: what a report says of an operand that has it, and the least rank that it needs.
LAYOUTS = {
    "transposed": ("is transposed", 2),
    "padded rows": ("is a slice of wider rows", 2),
    "misaligned": ("starts one element past an aligned address", 1),
    "stepped": ("is every other element of a larger tensor", 1),
    "swapped": ("has two outer dims swapped in memory", 3),
    "expanded": ("is expanded", 1),
    "odd rows": ("is a slice of rows that are wider by an odd number", 2),
    "channels last": ("has its channels last", 4),
    "sliced batch": ("has gaps along its first dim", 3),
    "contiguous": ("is contiguous", 2),
    HUGE: ("has elements more than 2^31 apart", 1),
}
# Kernels may count on an alignment up to this, in bytes.
ALIGNMENT = 256


class Placement(NamedTuple):
    strides: tuple[int, ...]
    offset: int = 0

    def span(self, shape: tuple[int, ...]) -> int:
        """In elements, from the start of the storage."""
        last = sum((size - 1) * stride for size, stride in zip(shape, self.strides, strict=True))
        return self.offset + last + 1 if math.prod(shape) else 0


def dim_order(example: torch.Tensor) -> list[int]:
    """From the outermost on. A dim whose stride means nothing stays where it is."""
    telling = [dim for dim in range(example.ndim) if example.shape[dim] > 1 and example.stride(dim) > 0]
    by_stride = iter(sorted(telling, key=lambda dim: -example.stride(dim)))
    return [next(by_stride) if dim in telling else dim for dim in range(example.ndim)]


def layouts_of(example: torch.Tensor, is_written: bool) -> list[str]:
    unsuited = {"expanded", HUGE} if is_written else {HUGE} if example.itemsize > 4 else set()
    if dim_order(example) == list(range(example.ndim)):
        unsuited.add("contiguous")
    return [name for name, (_, rank) in LAYOUTS.items() if example.ndim >= rank and name not in unsuited]


def own_placement(example: torch.Tensor) -> Placement:
    return Placement(
        example.stride(), example.data_ptr() % ALIGNMENT // example.itemsize if example.storage_offset() else 0
    )


def placement(layout: str, shape: tuple[int, ...], example: torch.Tensor, operand: int) -> Placement:
    """Each operand gets another padding, so that one stride never serves two of them."""
    order = list(range(len(shape))) if layout == "contiguous" else dim_order(example)
    if layout == "transposed":
        order[-2:] = order[-1], order[-2]
    elif layout == "swapped":
        order[-3:-1] = order[-2], order[-3]
    elif layout == "channels last":
        order = [0, *range(2, len(shape)), 1]
    padding = {"padded rows": 16 * (operand + 1), "odd rows": 2 * operand + 1}.get(layout, 0)
    strides, step = [0] * len(shape), 2 if layout == "stepped" else 1
    for dim in reversed(order):
        if layout == "expanded" and dim == 0:
            continue
        strides[dim] = step
        step *= max(shape[dim], 1) + (padding if dim == order[-1] else 0)
    if layout == "sliced batch":
        strides[order[0]] *= operand + 2
    elif layout == HUGE and shape[order[0]] > 1:
        strides[order[0]] += -(-(2**31) // (shape[order[0]] - 1) // ALIGNMENT) * ALIGNMENT
    return Placement(tuple(strides), int(layout == "misaligned"))
