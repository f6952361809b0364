"""A backend of one's own: the whole explicit form in NumPy. docs/ops.md specifies each op.

primref conform --backend python:examples/backends/chip.py:Chip --generate 2000
python examples/backends/chip.py examples/gin_int32.pt2 examples/gin_int32.inputs.safetensors
"""

import functools
import math
import operator
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import primref

DRAWS = np.random.default_rng(0)


def along(dim: int, *bounds: int) -> tuple[slice, ...]:
    return (slice(None),) * dim + (slice(*bounds),)


def combined(x: Any, places: Any, values: Any, combine: Any = None) -> Any:
    """A copy of x with the values written, or combined, into some of its places."""
    result = x.copy()
    if combine:
        combine.at(result, places, values)
    else:
        result[places] = values
    return result


def scatter_reduce(x: Any, dim: int, index: Any, source: Any, reduce: str) -> Any:
    places = [index if d == dim else own for d, own in enumerate(np.indices(index.shape))]
    return combined(x, tuple(places), source, {"prod": np.multiply, "amax": np.maximum, "amin": np.minimum}[reduce])


def power(x: Any, y: Any) -> Any:
    if x.dtype.kind != "i":
        return x**y
    return np.where((y < 0) & (x != 1) & (x != -1), 0, x ** np.where(y < 0, y & 1, y))


def sort(x: Any, dim: int, descending: bool) -> tuple[Any, Any]:
    order = np.argsort(np.flip(x, dim) if descending else x, dim, kind="stable")
    order = x.shape[dim] - 1 - np.flip(order, dim) if descending else order
    return np.take_along_axis(x, order, dim), order


def convolution(x: Any, weight: Any, _: None, *geometry: Any) -> Any:
    stride, padding, dilation, transposed, extra, groups = geometry
    x = x.reshape(x.shape[0], groups, x.shape[1] // groups, *x.shape[2:])
    weight = weight.reshape(groups, weight.shape[0] // groups, *weight.shape[1:])
    reach = (np.array(weight.shape[3:]) - 1) * dilation + 1
    # Each tap joins every position of the short side to a strided window of the long one.
    if transposed:
        short = np.array(x.shape[3:])
        result = np.zeros((*x.shape[:2], weight.shape[2], *((short - 1) * stride + reach + extra)), x.dtype)
    else:
        x = np.pad(x, [(0, 0)] * 3 + [(p, p) for p in padding])
        short = (x.shape[3:] - reach) // stride + 1
        result = np.zeros((*x.shape[:2], weight.shape[1], *short), x.dtype)
    for tap in np.ndindex(weight.shape[3:]):
        first = np.array(tap) * dilation
        window = (..., *map(slice, first, first + (short - 1) * stride + 1, stride))
        if transposed:
            result[window] += np.einsum("ngi...,gio->ngo...", x, weight[(..., *tap)])
        else:
            result += np.einsum("ngi...,goi->ngo...", x[window], weight[(..., *tap)])
    if transposed:
        result = result[(..., *(slice(p, n - p) for p, n in zip(padding, result.shape[3:], strict=True)))]
    return result.reshape(result.shape[0], groups * result.shape[2], *result.shape[3:])


def transform(x: Any, dims: list[int], normalization: int, forward: bool) -> Any:
    plain = np.fft.fftn(x, axes=dims) if forward else np.fft.ifftn(x, axes=dims, norm="forward")
    return plain / math.prod(x.shape[dim] for dim in dims) ** (normalization / 2)


def draw(one: Callable[..., Any], scale: float) -> Callable[..., Any]:
    return lambda size, dtype: (one(size) + 1j * one(size)) * scale if "complex" in dtype else one(size)


def require(holds: Any, message: str) -> tuple[()]:
    if not holds:
        raise ValueError(message)
    return ()


# fmt: off
KERNELS: dict[str, Callable[..., Any]] = {
    "add.Tensor": np.add, "sub.Tensor": np.subtract, "mul.Tensor": np.multiply, "div.Tensor": np.divide,
    "div.Tensor_mode": lambda x, y: (x - np.fmod(x, y)) // y, "remainder.Tensor": np.remainder,
    "pow.Tensor_Tensor": power, "maximum": np.maximum, "minimum": np.minimum, "atan2": np.arctan2,
    "eq.Tensor": np.equal, "ne.Tensor": np.not_equal, "lt.Tensor": np.less, "le.Tensor": np.less_equal,
    "gt.Tensor": np.greater, "ge.Tensor": np.greater_equal, "where.self": np.where,
    "bitwise_and.Tensor": np.bitwise_and, "bitwise_or.Tensor": np.bitwise_or, "bitwise_xor.Tensor": np.bitwise_xor,
    "bitwise_not": np.invert, "neg": np.negative, "abs": np.abs, "floor": np.floor, "sqrt": np.sqrt,
    "exp": np.exp, "expm1": np.expm1, "log": np.log, "log1p": np.log1p, "sin": np.sin, "cos": np.cos, "tanh": np.tanh,
    "erf": np.vectorize(math.erf, otypes=[float]),
    "_to_copy": lambda x, dtype: (x if dtype == "bool" or "complex" in dtype else x.real).astype(dtype),
    "full": lambda size, value, dtype: np.full(size, value, dtype),
    "arange.start_step": lambda _, end, __, dtype: np.arange(end, dtype=dtype),
    "rand": draw(lambda size: DRAWS.integers(2**11, size=size) / 2**11, 1),
    "randn": draw(DRAWS.standard_normal, 0.5**0.5),
    "view_copy": np.reshape, "permute_copy": np.transpose, "expand_copy": np.broadcast_to, "cat": np.concatenate,
    "slice_copy.Tensor": lambda x, *bounds: x[along(*bounds)],
    "slice_scatter": lambda x, source, *bounds: combined(x, along(*bounds), source),
    "diagonal_copy": np.diagonal,
    "view_copy.dtype": lambda x, dtype: x.copy().view(dtype),
    "view_as_real_copy": lambda x: np.stack([x.real, x.imag], x.ndim),
    "view_as_complex_copy": lambda x: x.copy().view(f"complex{16 * x.itemsize}")[..., 0],
    "index.Tensor": lambda x, indices: x[tuple(indices)],
    "index_put": lambda x, indices, values, adds: combined(x, tuple(indices), values, adds and np.add),
    "scatter_reduce.two": scatter_reduce, "nonzero": np.argwhere,
    "sum.dim_IntList": lambda x, dims, _, dtype: x.sum(tuple(dims), dtype),
    "prod.dim_int": lambda x, dim, _, dtype: x.prod(dim, dtype),
    "amax": lambda x, dims, _: x.max(tuple(dims)), "amin": lambda x, dims, _: x.min(tuple(dims)),
    "all.dims": lambda x, dims, _: x.all(tuple(dims)),
    "cumsum": np.cumsum, "sort": sort, "mm": np.matmul, "bmm": np.matmul, "convolution": convolution,
    "_fft_c2c": transform, "_local_scalar_dense": lambda x: x.item() * 1,
    "_assert_async.msg": require, "_assert_scalar": require,
}

# The functions in the trees of symbolic sizes. Any other is in the math module.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": lambda *terms: sum(terms), "*": lambda *factors: functools.reduce(operator.mul, factors), "-": operator.sub,
    "/": operator.truediv, "//": operator.floordiv, "%": operator.mod, "**": operator.pow,
    "&": operator.and_, "|": operator.or_, "^": operator.xor, "where": lambda holds, x, y: x if holds else y,
    ">=": operator.ge, ">": operator.gt, "==": operator.eq, "!=": operator.ne,
    "min": min, "max": max, "abs": abs, "round": round, "float": float,
}
# fmt: on


class Frame:
    """The values of one graph's tensors, and of the symbols that it sees."""

    def __init__(self, symbols: dict[str, Any]) -> None:
        self.tensors: dict[str, Any] = {}
        self.symbols = dict(symbols)

    def bind(self, declared: Any, value: Any) -> None:
        if isinstance(declared, primref.Tensor):
            self.tensors[declared.name] = array = np.asarray(value, declared.dtype)
            for size, length in zip(declared.shape, array.shape, strict=True):
                self.bind(size, length)
        elif isinstance(declared, primref.Size) and isinstance(declared.tree, str):
            self.symbols[declared.tree] = value

    def value_of(self, argument: Any) -> Any:
        if isinstance(argument, primref.Tensor):
            return self.tensors[argument.name]
        if isinstance(argument, list):
            return list(map(self.value_of, argument))
        if not isinstance(argument, primref.Size):
            return argument
        if isinstance(argument.tree, str):
            return self.symbols[argument.tree]
        function, *operands = argument.tree
        return (FUNCTIONS.get(function) or getattr(math, function))(*self.value_of(operands)) * 1

    def run(self, graph: primref.Graph, inputs: list[Any]) -> Any:
        for declared, value in zip(graph.inputs, inputs, strict=True):
            self.bind(declared.value, value)
        for node in graph.nodes:
            results = self.results_of(node, *self.value_of(list(node.args)))
            for declared, value in zip(node.outputs, results, strict=True):
                self.bind(declared, value)
        return self.value_of([*graph.outputs, *graph.mutations.values()])

    def results_of(self, node: primref.Node, *args: Any) -> Any:
        if node.op.startswith("higher_order.cond"):
            return Frame(self.symbols).run(args[1] if args[0] else args[2], args[3])
        if node.op.startswith("higher_order.while_loop"):
            goes_on, body, carried, additional = args
            while Frame(self.symbols).run(goes_on, carried + additional)[0]:
                carried = Frame(self.symbols).run(body, carried + additional)
            return carried
        kernel = KERNELS[node.op.removeprefix("aten.").removesuffix(".default")]
        # Of the keywords, only a dtype can have another value than its usual one.
        results = kernel(*args, **({"dtype": node.kwargs["dtype"]} if "dtype" in node.kwargs else {}))
        return results if isinstance(results, tuple) else [results]


class Chip:
    target = "explicit"
    dtypes = "bool uint8 int8 int16 int32 int64 float16 float32 float64 complex64 complex128".split()  # noqa: SIM905

    def compile(self, graph: primref.Graph) -> Callable[..., Any]:
        def run(*inputs: Any) -> Any:
            with np.errstate(all="ignore"):
                results = Frame({}).run(graph, [np.from_dlpack(x) for x in inputs])
            return [y.copy() if isinstance(y, np.ndarray) else y for y in results]

        return run


def run_model(path: str | Path, inputs: dict[str, Any]) -> dict[str, Any]:
    graph = primref.decompose(primref.load(path), "explicit")
    results = Chip().compile(graph)(*(inputs[one.name] if one.role == "input" else one.load() for one in graph.inputs))
    return {output.name: array for output, array in zip(graph.outputs, results, strict=False)}


if __name__ == "__main__":
    print(run_model(sys.argv[1], primref.load_tensors(sys.argv[2])))
