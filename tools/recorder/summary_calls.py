"""Calls of the ops that reduce, scan or order a dim."""

import math
from typing import Any

import torch

from .draw import FLOATS, Call, Draw, Generator


def moment(d: Draw) -> Call:
    name = d.choice(["mean", "var", "std", "var_mean", "std_mean"])
    # A running mean turns an infinity into NaN or not, depending on where it stands.
    x = d.tensor(d.shape(), d.dtype(d.choice([*FLOATS, torch.complex64])), specials=not name.endswith("_mean"))
    dims, keepdim = d.choice([d.dims(x.dim()), d.dims(x.dim()), None]), d.chance(0.5)
    if name == "mean":
        x = d.choice([x, x, d.tensor(x.shape)])
        dtype = {"dtype": d.choice([None, None, d.dtype(d.choice(FLOATS))])}
        return d.choice([Call("mean", [x], dtype, True), Call("mean.dim", [x, dims, keepdim], dtype, True)])
    # Without degrees of freedom, each part of a complex number picks between NaN and an infinity on its own.
    options = {"correction": d.choice([None, 0, 1, 0.5, -1, *([] if x.is_complex() else [2, 7])]), "keepdim": keepdim}
    return d.choice(
        [
            Call(name, [x, d.chance(0.5)], rounds=True),
            Call(f"{name}.dim", [x, dims, d.chance(0.5), keepdim], rounds=True),
            Call(f"{name}.correction", [x, dims], options, rounds=True),
        ]
    )


def fold(d: Draw) -> Call:
    x = d.tensor(d.shape(), specials=True)
    dims, keepdim, dim = d.dims(x.dim()), d.chance(0.5), d.dim(x.dim())
    maybe_dims = d.choice([dims, dims, None])
    dtype = {"dtype": d.choice([None, None, torch.float64, torch.float32])}
    inexact = d.tensor(x.shape, d.dtype(d.choice([*FLOATS, torch.complex64])), specials=True)
    order = d.choice([2, 2, 1, 0, 3, 0.5, -1, math.inf, -math.inf])
    few = d.tensor(x.shape[:2], specials=True)
    return d.choice(
        [
            Call("any", [x]),
            Call("any.dims", [x, maybe_dims, keepdim]),
            Call(d.choice(["any.dim", "all.dim"]), [x, dim, keepdim]),
            Call("prod", [few], dtype, rounds=True),
            Call("prod.dim_int", [x, dim, keepdim], dtype, rounds=True),
            Call("count_nonzero", [x, d.choice([None, dim])]),
            Call("count_nonzero.dim_IntList", [x, dims]),
            Call("nansum", [x, maybe_dims, keepdim], dtype, rounds=True),
            Call(d.choice(["logsumexp", "special_logsumexp"]), [x, dims, keepdim], rounds=True),
            Call("linalg_vector_norm", [inexact, order, maybe_dims, keepdim], dtype, rounds=True),
            Call("norm.ScalarOpt_dim", [inexact, d.choice([None, order]), dims, keepdim], rounds=True),
            Call("norm.Scalar", [inexact, order], rounds=True),
        ]
    )


def distinct(d: Draw, shape: list[int]) -> Any:
    """Which of two equal elements a selection takes is an accident, so these all differ."""
    dtype, count = d.dtype(d.choice([*FLOATS, torch.int64, torch.int8])), math.prod(shape)
    if dtype == torch.bool and count > 1:
        dtype = torch.int16
    values = torch.tensor(d.sample(range(-40, 40), count)).to(dtype)
    if count and dtype.is_floating_point and d.chance(0.3):
        values[d.randrange(count)] = d.choice([math.nan, math.inf, -math.inf])
    return d.laid_out(values.reshape(shape), may_repeat=False)


def order(d: Draw) -> Call:
    x = d.tensor(d.shape(), specials=True)
    keepdim, dim, descending = d.chance(0.5), d.dim(x.dim()), d.chance(0.5)
    stable = {"stable": d.chance(0.5), "dim": dim, "descending": descending}
    return d.choice(
        [
            Call(d.choice(["argmax", "argmin"]), [x, d.choice([dim, dim, None]), keepdim]),
            Call(d.choice(["max.dim", "min.dim"]), [x, dim, keepdim]),
            Call(d.choice(["max", "min"]), [x]),
            Call("aminmax", [x], {"dim": d.choice([dim, None]), "keepdim": keepdim}),
            Call(d.choice(["sort", "argsort"]), [x, dim, descending]),
            Call(d.choice(["sort.stable", "argsort.stable"]), [x], stable),
            Call("topk", [distinct(d, list(x.shape)), d.choice([0, 1, 1, 2, 2, 3, -1]), dim, descending]),
        ]
    )


def scan(d: Draw) -> Call:
    x = d.tensor(d.shape() if d.chance(0.7) else [d.randint(5, 9)], specials=True)
    dim, dtype = d.dim(x.dim()), {"dtype": d.choice([None, None, torch.float64, x.dtype])}
    edges = [d.choice([None, d.tensor(d.near(x.shape), d.choice([x.dtype, torch.int32]))]) for _ in range(2)]
    return d.choice(
        [
            Call("cumprod", [x, dim], dtype, rounds=True),
            Call(d.choice(["cumsum_", "cumprod_"]), [d.target(x.shape, x.dtype), dim], dtype, rounds=True),
            Call("logcumsumexp", [d.tensor(x.shape, d.choice([*FLOATS, torch.int32]), True), dim], rounds=True),
            Call(d.choice(["cummax", "cummin"]), [x, dim]),
            Call("diff", [x, d.choice([1, 1, 2, 5, 0, -1]), dim, *edges], rounds=True),
        ]
    )


def search(d: Draw) -> Call:
    batch, dtype = d.shape(0, 1), d.choice([*FLOATS, torch.int64, torch.uint8])
    unsorted = d.tensor([*batch, d.randint(0, 9)], dtype, specials=True)
    ordered, sorter = unsorted.sort()
    values = d.tensor(d.near([*batch, d.size()]) if batch else d.shape(), d.choice([dtype, None]), specials=True)
    kind, wanted = d.choice(
        [("Tensor", values), ("Tensor", values), ("Scalar", d.element(d.choice([dtype, torch.float32])))]
    )
    options = {"out_int32": d.chance(0.3), "right": d.chance(0.4)}
    side = {"side": d.choice([None, None, "left", "right", "up" if d.slips() else None])}
    bins = d.index(d.near([d.randint(0, 6)]), 5, wraps=d.slips())
    weights = d.choice([None, d.tensor(d.near(bins.shape), d.choice([*FLOATS, torch.int32]))])
    sample = d.tensor(d.shape(), d.choice([torch.float32, torch.float64, torch.int32]), specials=True)
    return d.choice(
        [
            Call(f"searchsorted.{kind}", [ordered, wanted], options | side),
            Call(f"searchsorted.{kind}", [unsorted, wanted], options | {"sorter": sorter}),
            Call(f"bucketize.{kind}", [wanted, ordered], options),
            Call("bincount", [bins, weights, d.choice([0, 0, 3, 8, -1])]),
            Call("histc", [sample, d.choice([1, 2, 4, 7, 0]), *d.choice([(0, 0), (-2, 2), (0, 3.5), (1, 1), (2, 1)])]),
        ]
    )


GENERATORS: dict[str, list[Generator]] = {
    "summaries": [moment, fold],
    "ordering": [order, scan, search],
}
