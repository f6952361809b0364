"""Calls of the ops that rearrange elements, lay them out in a pattern, or contract dims."""

from typing import Any

import torch

from .draw import FLOATS, Call, Draw, Generator
from .other_calls import memory_format, view

WITHOUT_COPY = ("reshape", "_unsafe_view", "expand_as", "view_as", "flatten", "unflatten", "lift_fresh", "chunk")


def matrix(d: Draw) -> Call:
    x = d.tensor(d.near(d.shape(2, 3)), specials=True)
    classes, dtype = d.size() + 1, {"dtype": d.choice([None, d.dtype()])}
    ends = [d.choice([0, 1, -4, 9, 2.5]), d.choice([0, 1, 8, -3.5, 100])]
    spaced = {"dtype": d.choice([None, *FLOATS, torch.complex64])}
    return d.choice(
        [
            Call(d.choice(["tril", "triu"]), [x, d.randint(-3, 3)]),
            Call(d.choice(["tril_", "triu_"]), [d.target(x.shape), d.randint(-3, 3)]),
            Call("one_hot", [d.index(d.shape(0, 2), classes), d.choice([classes, classes, -1, d.randint(-2, 2)])]),
            Call("eye", [d.size() - d.slips()], dtype),
            Call("eye.m", [d.size(), d.size() - d.slips()], dtype),
            Call("diag", [d.tensor(d.near(d.shape(1, 2))), d.randint(-2, 2)]),
            Call("diag_embed", [d.tensor(x.shape[:2]), d.randint(-1, 1), d.dim(3), d.dim(3)]),
            Call("trace", [d.tensor(d.near(x.shape[:2]), d.choice([torch.float32, torch.int32, torch.complex64]))]),
            Call("linspace", [*ends, d.randint(-1, 9)], spaced, rounds=True),
            Call("linspace", [d.randint(-4, 4), d.randint(-9, 9), d.choice([0, 1, 2, 3, 5])], {"dtype": torch.int32}),
            Call("empty_permuted", [[d.size(), 0, 2], d.near(d.sample(range(3), 3))], dtype),
            Call("new_empty_strided", [x, [0, 2], d.near([1, 3])], dtype),
        ]
    )


def shuffle(d: Draw) -> Call:
    x = d.tensor(d.shape(0, 4))
    dims = d.dims(x.dim())
    small = d.tensor(x.shape[:2])
    along = d.choice([None, d.dim(small.dim())])
    length = small.numel() if along is None or not small.dim() else small.shape[along % small.dim()]
    repeats = d.index(d.near(d.choice([[length], [length], [1], []])), 3, wraps=d.slips())
    counts = d.index(d.near([d.size()]), 4, wraps=d.slips())
    # A wrong total is one that other repeats would give, so that the refusal is known to need the data.
    total = d.choice([None, counts.numel() if d.slips() or (counts < 0).any() else int(counts.sum())])
    parts = [small] + [d.tensor(d.near(small.shape), d.choice([small.dtype, None])) for _ in range(d.randint(0, 2))]
    return d.choice(
        [
            Call("flip", [x, dims]),
            Call(d.choice(["fliplr", "flipud"]), [x]),
            Call("rot90", [x, d.randint(-2, 5), d.near([0, d.dim(x.dim())])]),
            Call("roll", [x, d.near([d.randint(-5, 5) for _ in dims or [0]]), dims]),
            Call("repeat_interleave.Tensor", [counts], {"output_size": total}),
            Call(
                "repeat_interleave.self_Tensor",
                [small, repeats.int() if repeats.dtype == torch.int16 else repeats, along],
            ),
            Call(
                "repeat_interleave.self_int",
                [small, d.randint(-1, 3), along],
                {"output_size": d.choice([None] * 5 + [4])},
            ),
            Call("tile", [small, d.shape(0, 3)]),
            Call(d.choice(["hstack", "vstack"]), [parts]),
            Call(d.choice(["concat", "concatenate"]), [parts, d.dim(small.dim())]),
            Call(d.choice(["argwhere", "nonzero_numpy"]), [small]),
        ]
    )


def axes(d: Draw) -> Call:
    x = d.tensor(d.shape(0, 4))
    shape, dim, other, dims = list(x.shape), d.dim(x.dim()), d.dim(x.dim()), d.dims(x.dim())
    size = shape[dim % x.dim()] if x.dim() else 1
    move = d.choice(["movedim", "moveaxis"])
    return d.choice(
        [
            Call(f"{move}.int", [x, dim, other]),
            Call(f"{move}.intlist", [x, dims, d.near(d.sample(range(max(x.dim(), len(dims))), len(dims)))]),
            Call(d.choice(["swapaxes", "swapdims"]), [x, dim, other]),
            Call(d.choice(["numpy_T", "mT", "ravel", "atleast_1d", "atleast_2d", "atleast_3d"]), [x]),
            Call("reshape_as", [x, d.tensor(d.near(shape[::-1]))]),
            Call("broadcast_to", [d.tensor(d.narrower(shape)), shape]),
            Call(d.choice(["unfold", "unfold_copy"]), [x, dim, d.randint(0, 3), d.randint(1, 2) - d.slips()]),
            Call("tensor_split.sections", [x, d.randint(0, 4), dim]),
            Call("tensor_split.indices", [x, [d.randint(-2, 4) for _ in range(d.randint(0, 3))], dim]),
            Call("split.sizes", [x, d.near([size // 2, size - size // 2]), dim]),
            Call(d.choice(["unsafe_split.Tensor", "unsafe_chunk"]), [x, d.randint(0, 3), dim]),
            Call("sym_is_contiguous", [x, (x.numel() and memory_format(d)) or torch.contiguous_format]),
        ]
    )


def reshape_in_place(d: Draw) -> Call:
    """A tensor is resized only within its own elements, as those beyond them are not set."""
    x = d.tensor(d.shape(0, 4))
    dim, other, dims = d.dim(x.dim()), d.dim(x.dim()), d.dims(x.dim())
    dense = x.clone(memory_format=torch.contiguous_format)
    smaller = [d.randint(0, size) for size in reversed(x.shape)]
    return d.choice(
        [
            Call(d.choice(["t_", "squeeze_"]), [x]),
            Call(d.choice(["transpose_", "swapaxes_", "swapdims_"]), [x, dim, other]),
            Call("squeeze_.dim", [x, dim]),
            Call("squeeze_.dims", [x, dims]),
            Call("unsqueeze_", [x, d.dim(x.dim() + 1)]),
            Call("as_strided_", [dense, list(x.shape)[::-1], d.near(dense.stride()[::-1])]),
            Call("resize_", [dense, smaller]),
            Call("resize_as_", [dense, d.tensor(smaller, x.dtype)]),
        ]
    )


def view_copy(d: Draw) -> Call:
    while True:
        call = view(d)
        name, dot, overload = call.op.partition(".")
        if name not in WITHOUT_COPY:
            return Call(f"{name}_copy{dot}{overload}", call.args)


def any_einsum(d: Draw) -> Call:
    sizes = {letter: d.size() for letter in "abcZ"}
    dtype, hidden = d.choice([*FLOATS, torch.int64, torch.complex64]), d.shape(0, 2)
    terms, tensors = [], []
    for _ in range(d.choice([1, 2, 2, 2, 3])):
        count = d.randint(0, 3)
        letters = d.choices(list(sizes), k=count) if d.chance(0.2) else d.sample(list(sizes), count)
        shape = [1 if d.chance(0.08) else sizes[letter] for letter in letters]
        if count < 3 and d.chance(0.2):
            place = d.randint(0, count)
            letters[place:place], shape[place:place] = ["..."], d.narrower(hidden)
        terms.append(letters)
        tensors.append(d.tensor(d.near(shape), dtype))
    used = sorted({label for term in terms for label in term} | ({"?", "q"} if d.slips() else set()))
    result = d.choice(["", *[" -> " + "".join(d.sample(used, d.randint(0, len(used))))] * 3])
    path = d.choice([None, [*d.sample(range(3), 2), 0, 1]]) if len(terms) == 3 else None
    return Call("einsum", [",".join("".join(term) for term in terms) + result, tensors], {"path": path}, rounds=True)


def einsum(d: Draw) -> Call:
    """A case cannot say that a result is a view of a list's item, so a lone operand loses its first dim."""
    call = any_einsum(d)
    if len(call.args[1]) == 1:
        call.args[0] = "X" + call.args[0].partition(" ->")[0] + " -> " + call.args[0].partition("->")[2]
        call.args[1] = [torch.stack(call.args[1] * 2)]
    return call


def contraction(d: Draw) -> Call:
    dtype = d.choice([*FLOATS, torch.int64, torch.complex64])
    rows, inner, columns = d.size(), d.size() + 1, d.size()

    def tensor(*shape: int) -> Any:
        return d.tensor(d.near(shape), dtype)

    def points(*shape: int) -> Any:
        return d.tensor(d.near(shape), torch.float64 if dtype == torch.float64 else torch.float32)

    scales = {"beta": d.choice([1, 0, 2]), "alpha": d.choice([1, 3])}
    summed = d.choice([([], []), ([1], [0]), ([-1, 0], [0, 2]), ([d.dim(2)], [d.dim(3)])])
    p = d.choice([2.0, 2.0, 1.0, 0.0, 3.0, float("inf"), -1.0])
    batches = [tensor(2, rows, inner), tensor(2, inner, columns)]
    call = d.choice(
        [
            Call("dot", [tensor(inner), tensor(inner)]),
            Call("mv", [tensor(rows, inner), tensor(inner)]),
            Call("outer", [tensor(rows), d.tensor(d.near([columns]))]),
            Call("addmv", [tensor(*d.narrower([rows + 1])), tensor(rows + 1, inner), tensor(inner)], scales),
            Call("baddbmm", [tensor(*d.narrower([2, rows, columns])), *batches], scales),
            Call("linalg_matmul", batches),
            Call("tensordot", [tensor(rows, inner), tensor(inner, columns, rows), *summed]),
            Call(
                d.choice(["cdist", "_cdist_forward"]),
                [
                    points(*d.narrower([2]), rows, inner),
                    points(*d.narrower([2]), columns, inner),
                    p,
                    d.choice([None, 2, 2, 3]),
                ],
            ),
            Call(d.choice(["pdist", "_pdist_forward"]), [d.tensor([rows, inner], torch.float32).contiguous(), abs(p)]),
        ]
    )
    call.rounds = True
    return call


GENERATORS: dict[str, list[Generator]] = {
    "arrangements": [matrix, shuffle],
    "axes": [axes, view_copy],
    "in_place_shapes": [reshape_in_place],
    "contractions": [einsum, contraction],
}
