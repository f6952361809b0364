"""Calls of the ops outside the indexing family."""

from typing import Any

import torch

from .draw import FLOATS, Call, Draw, Generator

COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]
BITWISE = ["bitwise_and", "bitwise_or", "bitwise_xor"]
FUNCTIONS = ["exp", "log", "sqrt", "sin", "cos", "tanh", "erf", "sigmoid", "abs"]


def operand(d: Draw, x: Any) -> Any:
    return d.tensor(d.narrower(x.shape), d.choice([x.dtype, d.dtype()]), specials=True)


def memory_format(d: Draw) -> Any:
    return d.choice([None, None, torch.preserve_format, torch.contiguous_format, torch.channels_last])


def binary(d: Draw) -> Call:
    name = d.choice(["add", "sub", "mul", "div", "div_mode", "remainder", *COMPARISONS, *BITWISE])
    x = d.tensor(
        d.shape(), d.choice([torch.bool, torch.int32, torch.uint8, d.dtype()]) if name in BITWISE else None, True
    )
    kind, other = d.choice([("Tensor", operand(d, x)), ("Scalar", d.number(x.dtype))])
    kwargs = {"alpha": d.number(x.dtype)} if name in ("add", "sub") and d.chance(0.4) else {}
    if name == "div_mode":
        name, kind, kwargs = "div", kind + "_mode", {"rounding_mode": d.choice([None, "floor", "trunc"])}
    return Call(f"{name}{'_' * d.chance(0.25)}.{kind}", [x, other], kwargs, rounds=True)


def unary(d: Draw) -> Call:
    name = d.choice([*FUNCTIONS, "neg", "bitwise_not", "relu"])
    return Call(name + "_" * d.chance(0.25), [d.tensor(d.shape(), specials=True)], rounds=name in FUNCTIONS)


def choices(d: Draw) -> Call:
    x = d.tensor(d.shape(), specials=True)
    mask = d.tensor(d.narrower(x.shape), d.dtype(torch.bool))
    base = d.tensor(x.shape, d.choice([*FLOATS, torch.int64, torch.int32]))
    exponent = d.choice([0, 1, 2, 3, -1, 0.5, -0.5, 2.0])
    return d.choice(
        [
            Call(d.choice(["maximum", "minimum"]), [x, operand(d, x)]),
            Call("where.self", [mask, x, operand(d, x)]),
            Call("where.ScalarSelf", [mask, d.number(x.dtype), x]),
            Call("where.ScalarOther", [mask, x, d.number(x.dtype)]),
            Call("where.Scalar", [mask, d.number(), d.number()]),
            Call(d.choice(["clamp", "clamp_"]), [x, *(d.choice([None, d.element(base.dtype)]) for _ in range(2))]),
            Call("clamp.Tensor", [x, *(d.choice([None, operand(d, x)]) for _ in range(2))]),
            Call(d.choice(["pow.Tensor_Scalar", "pow_.Scalar"]), [base, exponent], rounds=True),
            Call(
                d.choice(["pow.Tensor_Tensor", "pow_.Tensor"]),
                [base, d.tensor(d.narrower(x.shape), base.dtype)],
                rounds=True,
            ),
            Call("pow.Scalar", [d.choice([2, 0.5, 3]), base], rounds=True),
        ]
    )


def reduction(d: Draw) -> Call:
    x = d.tensor(d.shape(), specials=True)
    dims, keepdim, dim = d.dims(x.dim()), d.chance(0.5), d.dim(x.dim())
    dtype = d.choice([None, None, torch.float64, torch.float32])
    real = d.tensor(x.shape, d.dtype(d.choice(FLOATS)), specials=True)
    return d.choice(
        [
            Call("sum.dim_IntList", [x, d.choice([dims, dims, None]), keepdim], {"dtype": dtype}, rounds=True),
            Call("sum", [x], {"dtype": dtype}, rounds=True),
            Call(d.choice(["amax", "amin"]), [x, dims, keepdim]),
            Call("all", [x]),
            Call("all.dims", [x, d.choice([dims, dims, None]), keepdim]),
            Call("cumsum", [x, dim], {"dtype": dtype}, rounds=True),
            Call(d.choice(["softmax.int", "log_softmax.int"]), [real, dim, dtype], rounds=True),
            Call(d.choice(["_softmax", "_log_softmax"]), [real, dim, False], rounds=True),
        ]
    )


def product(d: Draw) -> Call:
    dtype = d.choice([*FLOATS, torch.int64, torch.complex64])
    rows, inner, columns, batch = d.size(), d.size() + 1, d.size(), d.shape(0, 2)

    def tensor(*shape: int) -> Any:
        return d.tensor(d.near(shape), dtype)

    left = d.choice([tensor(*batch, rows, inner), tensor(inner)])
    scales = {"beta": d.choice([1, 0, 2]), "alpha": d.choice([1, 3])}
    call = d.choice(
        [
            Call("mm", [tensor(rows, inner), tensor(inner, columns)]),
            Call("bmm", [tensor(2, rows, inner), tensor(2, inner, columns)]),
            Call("matmul", [left, d.choice([tensor(*d.narrower(batch), inner, columns), tensor(inner)])]),
            Call("addmm", [tensor(*d.narrower([rows, columns])), tensor(rows, inner), tensor(inner, columns)], scales),
            Call("linear", [left, tensor(columns, inner), d.choice([None, d.tensor([columns], dtype)])]),
        ]
    )
    call.rounds = True
    return call


def view(d: Draw) -> Call:
    x = d.tensor(d.shape(0, 4))
    shape, rank = list(x.shape), x.dim()
    dim, other = d.dim(rank), d.dim(rank)
    cut = d.randint(0, rank)
    regrouped = d.near(d.choice([[-1], [*shape[:cut], -1], [*shape[:cut], 1, *shape[cut:]], shape[::-1], [2, -1]]))
    stretched = d.near(d.shape(0, 1) + [d.size() if size == 1 else d.choice([size, -1]) for size in shape])
    size = shape[dim % rank] if rank else 1
    first = d.randint(0, size)
    args: Any
    name, args = d.choice(
        [
            (d.choice(["view", "reshape", "_unsafe_view"]), [regrouped]),
            ("permute", [d.near(d.sample(range(rank), rank))]),
            ("expand", [stretched]),
            (d.choice(["expand_as", "view_as"]), [d.tensor(d.near(shape))]),
            (
                "slice.Tensor",
                [dim, *(d.choice([None, d.randint(-5, 5), 2**63 - 1]) for _ in range(2)), d.randint(0, 3)],
            ),
            ("select.int", [dim, d.randint(-3, 2)]),
            ("diagonal", [d.randint(-2, 2), dim, other]),
            ("as_strided", [[d.size()], [d.randint(0, 1)], d.choice([None, 0])]),
            (d.choice(["transpose.int", "flatten.using_ints"]), [dim, other]),
            ("unflatten.int", [dim, d.choice([[1, -1], [2, -1], [size, 1]])]),
            (d.choice(["unsqueeze", "squeeze.dim", "unbind.int"]), [dim]),
            ("squeeze.dims", [d.dims(rank)]),
            (d.choice(["squeeze", "t", "alias", "detach", "lift_fresh"]), []),
            ("narrow", [dim, d.randint(-2, 2), d.randint(0, 2)]),
            (d.choice(["split.Tensor", "chunk"]), [d.randint(0, 3), dim]),
            ("split_with_sizes", [d.near([first, size - first]), dim]),
        ]
    )
    return Call(name, [torch.arange(3.0) if name == "as_strided" else x, *args])


def copy(d: Draw) -> Call:
    x = d.tensor(d.shape(0, 4))
    dim, layout = d.dim(x.dim()), {"memory_format": memory_format(d)}
    # A negative float in an unsigned integer is left to the compiler.
    dtype = d.choice([d.dtype() if not x.is_floating_point() and not x.is_complex() else x.dtype, *FLOATS, torch.int32])
    parts = [x] + [d.tensor(d.near(x.shape), d.choice([x.dtype, x.dtype, d.dtype()])) for _ in range(d.randint(0, 2))]
    return d.choice(
        [
            Call("clone", [x], layout),
            Call("_to_copy", [x], {"dtype": dtype} | layout),
            Call("to.dtype", [x, dtype, False, d.chance(0.2), layout["memory_format"]]),
            Call("to.dtype_layout", [x], {"dtype": dtype, "layout": torch.strided, "device": torch.device("cpu")}),
            Call("to.device", [x, torch.device("cpu"), dtype]),
            Call(d.choice(["to.other", "type_as"]), [x, d.tensor([1], dtype)]),
            Call("contiguous", [x], {"memory_format": layout["memory_format"] or torch.contiguous_format}),
            Call("lift_fresh_copy", [x]),
            Call(d.choice(["copy", "copy_"]), [d.target(x.shape, dtype), d.tensor(d.narrower(x.shape), x.dtype)]),
            Call("cat", [parts + [d.tensor([0], x.dtype)] * d.chance(0.2), dim]),
            Call("stack", [parts, d.dim(x.dim() + 1)]),
            Call("repeat", [d.tensor(x.shape[:2]), d.shape(1, 3)]),
        ]
    )


def factory(d: Draw) -> Call:
    x, shape = d.tensor(d.shape(0, 4)), d.shape()
    dtype = {"dtype": d.choice([None, d.dtype()])}
    like = dtype | {"memory_format": memory_format(d)}
    number = d.number(x.dtype)
    ends: Any = d.choice(
        [[d.randint(-2, 2), d.randint(0, 7), d.choice([1, 2, 3, -1])], [0.5, 3, d.choice([0.5, 0.75, -1.0])]]
    )
    counting = {"dtype": d.choice([None, torch.float64, torch.int32 if isinstance(ends[0], int) else None])}
    return d.choice(
        [
            Call(d.choice(["zeros", "ones"]), [shape], dtype),
            Call("full", [shape, number], dtype),
            Call(d.choice(["new_zeros", "new_ones"]), [x, shape], dtype),
            Call("new_full", [x, shape, number], dtype),
            Call(d.choice(["zeros_like", "ones_like"]), [x], like),
            Call("full_like", [x, number], like),
            Call("empty_like", [d.tensor([0, 2])], dtype),
            Call("scalar_tensor", [number], dtype),
            Call("arange", ends[1:2], counting),
            Call("arange.start", ends[:2], counting),
            Call("arange.start_step", ends, counting),
            Call(d.choice(["tril_indices", "triu_indices"]), [d.size(), d.size(), d.randint(-3, 3)]),
            Call(d.choice(["fill.Scalar", "fill_.Scalar"]), [x, number]),
            Call(d.choice(["fill.Tensor", "fill_.Tensor"]), [x, d.tensor(d.near([]), x.dtype)]),
            Call(d.choice(["zero", "zero_"]), [x]),
        ]
    )


def guard(d: Draw) -> Call:
    x = d.tensor(d.shape())
    one = d.tensor(d.near([1]), d.choice([torch.int64, torch.int32, torch.uint8]))
    return d.choice(
        [
            Call(d.choice(["sym_size.int", "sym_stride.int"]), [x, d.dim(x.dim())]),
            Call("sym_numel", [x]),
            Call("item", [one]),
            Call("_assert_async", [one]),
            Call("_assert_async.msg", [one, "it must not be zero"]),
            Call("_assert_scalar", [d.randint(0, 2), "it must not be zero"]),
            Call("_assert_tensor_metadata", [x, d.near(x.shape), None, d.dtype(x.dtype)]),
            Call("sym_constrain_range", [d.randint(-1, 5)], {"min": 0, "max": 4}),
        ]
    )


GENERATORS: dict[str, list[Generator]] = {
    "pointwise": [binary, binary, unary, choices],
    "reductions": [reduction, product],
    "views": [view],
    "copies": [copy, factory, guard],
}
