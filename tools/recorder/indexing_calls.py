"""Calls of the indexing family."""

import math
from typing import Any

import torch

from .draw import FLOATS, Call, Draw, Generator


def in_any_form(d: Draw, name: str, overload: str, args: list[Any], out: str, **kwargs: Any) -> Call:
    """Functional, in place, or with `out`."""
    form = d.choice(["functional", "in place", "out"])
    if form == "out":
        kwargs["out"] = d.target([0] if d.chance(0.2) else args[0].shape, d.dtype(args[0].dtype))
    return Call(f"{name}{'_' * (form == 'in place')}.{out if form == 'out' else overload}", args, kwargs)


def advanced_indices(d: Draw, shape: list[int], distinct: bool) -> list[Any]:
    block = d.shape(0, 2)
    indices: list[Any] = []
    dim = 0
    while dim < len(shape) and (not indices or d.chance(0.8)):
        is_first = all(index is None for index in indices)
        covered = d.randint(1, len(shape) - dim) if d.chance(0.2) and (is_first or not distinct) else 0
        if covered:
            indices.append(
                d.tensor(d.near(shape[dim : dim + covered]), torch.bool).to(d.choice([torch.bool] * 5 + [torch.uint8]))
            )
            block = [1]
        elif d.chance(0.3):
            indices.append(None)
        else:
            indices.append(d.index(block if is_first else d.narrower(block), shape[dim], True, distinct and is_first))
        dim += covered or 1
    return indices if any(index is not None for index in indices) else [d.index([1], (shape or [1])[0])]


def selected_shape(d: Draw, x: Any, key: list[Any], as_key: bool) -> list[int]:
    try:
        return list((x[tuple(key)] if as_key else torch.ops.aten.index(x, key)).shape)
    except (RuntimeError, IndexError, ValueError):
        return d.shape()


def index(d: Draw) -> Call:
    shape = d.shape(1, 4)
    op = d.choice(["index.Tensor"] * 3 + ["_unsafe_index.Tensor"])
    return Call(op, [d.tensor(shape), advanced_indices(d, shape, distinct=False)])


def index_put(d: Draw) -> Call:
    x, accumulate = d.target(d.shape(1, 4)), d.chance(0.5)
    indices = advanced_indices(d, list(x.shape), distinct=not accumulate)
    values = d.tensor(d.narrower(selected_shape(d, x, indices, as_key=False)), d.dtype(x.dtype))
    op = d.choice(["index_put", "index_put_", "_unsafe_index_put", "_index_put_impl_", "_index_put_impl"])
    return Call(op, [x, indices, values, accumulate], rounds=accumulate)


def key_for(d: Draw, shape: list[int], distinct: bool) -> list[Any]:
    """What goes between the brackets of `x[...]`."""
    key: list[Any] = []
    count = d.size()
    dim = 0
    has_tensor = False
    while dim < len(shape) + d.slips() and d.chance(0.9):
        size = shape[dim] if dim < len(shape) else 2
        kind = d.choices(
            ["int", "slice", "none", "ellipsis", "bool", "tensor", "mask", "0-dim"], [4, 6, 2, 1, 1, 4, 2, 1]
        )[0]
        ends = [d.choice([None, d.randint(-5, 5)]) for _ in range(2)]
        covered = d.randint(1, 2) if kind == "mask" else int(kind in ("int", "slice", "tensor", "0-dim"))
        if kind == "ellipsis" and all(item is not Ellipsis for item in key):
            key.append(Ellipsis)
            covered = d.randint(0, max(len(shape) - dim, 0))
        elif kind in ("int", "0-dim"):
            position = d.randint(-size, size - 1 + d.slips()) if size else 0
            key.append(
                position if kind == "int" else torch.tensor(position, dtype=d.choice([torch.int64, torch.int32]))
            )
        elif kind == "slice":
            key.append(slice(ends[0], ends[1], d.randint(-1, 0) if d.slips() else d.choice([None, 1, 2, 3])))
        elif kind == "bool":
            key.append(d.choice([True, True, False, torch.tensor(True), torch.tensor(False)]))
        elif kind == "tensor":
            shapes = [[count]] if distinct else [[count], [1], [2, 1], [2, count]]
            key.append(d.index(d.choice(shapes), size, wraps=True, distinct=distinct))
        elif kind == "mask" and not (distinct and has_tensor):
            key.append(d.tensor(d.near(shape[dim : dim + covered]), torch.bool))
        else:
            key.append(None)
            covered = 0
        has_tensor |= kind in ("tensor", "mask")
        dim += covered
    return key


def getitem(d: Draw) -> Call:
    shape = d.shape(0, 4)
    return Call("getitem", [d.tensor(shape), key_for(d, shape, distinct=False)])


def setitem(d: Draw) -> Call:
    x = d.target(d.shape(0, 4))
    key = key_for(d, list(x.shape), distinct=True)
    shape = [1] * d.choice([0, 0, 0, 1]) + d.narrower(selected_shape(d, x, key, as_key=True))
    return Call("setitem", [x, key, d.number(x.dtype) if d.chance(0.3) else d.tensor(shape, d.dtype(x.dtype))])


def along(d: Draw) -> Call:
    name = d.choice(["index_select", "index_add", "index_add", "index_copy", "index_fill", "index_reduce"])
    x = d.target(d.shape())
    dim = d.dim(x.dim())
    shape = list(x.shape)
    size = shape[dim % len(shape)] if shape else 1
    count = min(d.size(), size) if name == "index_copy" else d.size() if shape else 1
    at = d.index(d.near([count]), size, wraps=name == "index_fill", distinct=name == "index_copy")
    if shape:
        shape[dim % len(shape)] = count
    source = d.tensor(d.near(shape), d.dtype(x.dtype), specials=True)
    if name == "index_select":
        return Call(name, [d.laid_out(x), dim, at])
    if name == "index_fill":
        kind, value = d.choice([("int_Scalar", d.number(x.dtype)), ("int_Tensor", d.tensor(d.near([])))])
        return in_any_form(d, name, kind, [x, dim, at, value], kind + "_out")
    if name == "index_reduce":
        args = [x, dim, at, source, d.choice(["prod", "mean", "amax", "amin", "sum" if d.slips() else "prod"])]
        call = in_any_form(d, name, "default", args, "out", include_self=d.chance(0.5))
    else:
        extras = {"alpha": d.number(x.dtype)} if name == "index_add" and d.chance(0.5) else {}
        call = in_any_form(d, name, "default", [x, dim, at, source], "out", **extras)
    call.rounds = name != "index_copy"
    return call


def scatter(d: Draw) -> Call:
    kind = d.choice(["gather", "src", "value", "reduce", "value_reduce", "scatter_add", "scatter_reduce", "take_along"])
    x = d.tensor(d.shape())
    dim = d.dim(x.dim())
    shape = [size if d.chance(0.7) else d.randint(0, size) for size in x.shape]
    size = x.shape[dim % x.dim()] if shape else 1
    if shape:
        shape[dim % x.dim()] = 1 if kind == "src" else d.size()
    at = d.index(d.near(shape), size, wraps=kind == "take_along")
    if kind == "gather":
        return Call("gather", [x, dim, at])
    if kind == "take_along":
        return Call("take_along_dim", [x, at, d.choice([dim, dim, None])])
    if kind == "src" and list(at.shape) != shape:
        at = d.index(shape, size)
    source = d.tensor(d.near([size + d.randint(0, 1) for size in shape]), d.dtype(x.dtype), specials=True)
    args = [x, dim, at, d.number(x.dtype) if kind.startswith("value") else source]
    if kind == "scatter_add":
        call = in_any_form(d, kind, "default", args, "out")
    elif kind == "scatter_reduce":
        args.append(d.choice(["sum", "prod", "mean", "amax", "amin"]))
        call = in_any_form(d, kind, "two", args, "two_out", include_self=d.chance(0.5))
    else:
        extras = {"reduce": d.choice(["add", "multiply"])} if kind.endswith("reduce") else {}
        call = in_any_form(d, "scatter", kind, args, kind + "_out", **extras)
    call.rounds = kind not in ("src", "value")
    return call


def flat(d: Draw) -> Call:
    x, shape, accumulate = d.tensor(d.shape()), d.shape(0, 2), d.chance(0.5)
    if d.chance(0.5):
        return Call("take", [x, d.index(shape, x.numel(), wraps=True)])
    at = d.index(shape, x.numel(), wraps=True, distinct=not accumulate)
    source = d.tensor(d.near(d.choice([shape, [math.prod(shape)]])), d.dtype(x.dtype))
    return in_any_form(d, "put", "default", [x, at, source, accumulate], "out")


def masked(d: Draw) -> Call:
    x = d.tensor(d.shape())
    mask = d.tensor(d.narrower(x.shape), d.dtype(torch.bool))
    kind = d.choice(["Scalar", "Tensor", "select", "scatter", "nonzero", "static", "where"])
    if kind in ("Scalar", "Tensor"):
        value = d.number(x.dtype) if kind == "Scalar" else d.tensor(d.near([]))
        return Call(f"masked_fill{d.choice(['', '_'])}.{kind}", [x, mask, value])
    if kind == "scatter":
        return Call(f"masked_scatter{d.choice(['', '_'])}", [x, mask, d.tensor(d.shape(1, 3), d.dtype(x.dtype))])
    if kind == "static":
        return Call("nonzero_static", [x], {"size": d.randint(0, 9), "fill_value": d.randint(-2, 2)})
    return Call("masked_select", [x, mask]) if kind == "select" else Call(kind, [x])


def embedding(d: Draw) -> Call:
    rows, shape = d.size() + 1, d.shape(0, 2)
    if d.chance(0.5):
        return Call("embedding", [d.tensor(d.near([rows, d.size()])), d.index(shape, rows)])
    at, scales = d.index(shape, rows), d.chance(0.5)
    # Counting an index that is out of range corrupts PyTorch's memory.
    at = at.clamp(0, rows - 1) if scales else at
    args = [d.tensor([*shape, d.size()], d.dtype(d.choice(FLOATS))), at, rows, d.randint(-1, rows), scales]
    return Call("embedding_dense_backward", args, rounds=True)


def embedding_bag(d: Draw) -> Call:
    rows, count, mode, includes_last = d.size() + 1, d.randint(0, 7), d.randint(0, 2), d.chance(0.4)
    weight = d.tensor([rows, d.size() + 1], d.choice(FLOATS), specials=mode == 2)
    offsets = [0, *sorted(d.randint(0, count) for _ in range(d.size()))] + [count] * includes_last
    at = d.index([count], rows)
    scale = d.tensor([count], weight.dtype) if d.chance(0.4) and (mode == 0 or d.slips()) else None
    args = [weight, at, torch.tensor(offsets, dtype=d.choice([torch.int32, torch.int64])), False, mode, False, scale]
    op = d.choice(["embedding_bag", "embedding_bag.padding_idx", "_embedding_bag", "_embedding_bag_forward_only"])
    if op.startswith("_"):
        args[1] = at.contiguous()  # These two read their indices as if they were.
    padding = [] if op == "embedding_bag" else [d.randint(-1, rows - 1)]
    return Call(op, [*args, includes_last, *padding], rounds=True)


def view_scatter(d: Draw) -> Call:
    x = d.tensor(d.shape(1, 3))
    dim, ends = d.dim(x.dim()), [d.choice([None, d.randint(-5, 5)]) for _ in range(2)]
    args: Any
    name, args = d.choice(
        [
            ("slice", [dim, *ends, d.randint(1 - d.slips(), 3)]),
            ("select", [dim, d.randint(-2, 2)]),
            ("diagonal", [d.randint(-2, 2), dim, d.dim(x.dim())]),
            ("as_strided", [[2], [d.randint(1, 2)], d.choice([None, 0, 1])]),
        ]
    )
    x = torch.arange(6.0).view(2, 3) if name == "as_strided" else x
    try:
        shape = getattr(torch.ops.aten, name)(x, *args).shape
    except (RuntimeError, IndexError):
        shape = d.shape()
    return Call(f"{name}_scatter", [x, d.tensor(d.near(shape), d.dtype(x.dtype)), *args])


GENERATORS: dict[str, list[Generator]] = {
    "indexing": [index, index_put, getitem, setitem, along, scatter, flat, masked, embedding, view_scatter],
    "embedding_bag": [embedding_bag],
}
