"""A chip with 32-bit integers, static shapes, no views and no mutation, which gathers and scatters along one dim.

primref conform --backend python:examples/backends/chip.py:Chip --target examples/backends/chip.json --generate 2000
python examples/backends/chip.py examples/gin_int32.pt2 examples/gin_int32.inputs.safetensors
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import primref

TARGET = Path(__file__).with_suffix(".json")


def along(dim: int, rank: int, key: Any) -> tuple[Any, ...]:
    return (slice(None),) * (dim % rank) + (key,)


def index_add(x: Any, dim: int, index: Any, source: Any, alpha: float) -> Any:
    result = np.array(x, ndmin=1)
    if result.size:
        np.add.at(result, along(dim, result.ndim, index.reshape(-1)), source * x.dtype.type(alpha))
    return result


def scatter(x: Any, dim: int, index: Any, source: Any) -> Any:
    result, index, source = np.array(x, ndmin=1), np.atleast_1d(index), np.atleast_1d(source)
    if index.size:
        places = list(np.indices(index.shape))
        values = source[tuple(places)]
        places[dim] = index
        result[tuple(places)] = values
    return result


def over(fold: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, dims=None, *_, **__: fold(x, axis=tuple(dims) if dims and x.ndim else None)


# Each gets an op's arguments. The graph has every result's dtype and shape, so those are put right afterwards.
KERNELS: dict[str, Callable[..., Any]] = {
    "index_select": lambda x, dim, index: np.take(np.atleast_1d(x), index.reshape(-1), dim),
    "index_add": index_add,
    "scatter.src": scatter,
    "view_copy.default": lambda x, _: x,
    "_to_copy": lambda x, **_: x,
    "expand_copy": lambda x, shape, **_: np.broadcast_arrays(x, np.empty([max(n, 1) if n < 0 else n for n in shape]))[
        0
    ],
    "permute_copy": np.transpose,
    "slice_copy": lambda x, dim, *ends: x[along(dim, x.ndim, slice(*ends))],
    "select_copy": lambda x, dim, index: np.take(x, index, dim),
    "full": lambda shape, value, **_: np.full(shape, value),
    "arange": lambda start, end, step, **_: np.arange(start, end, step),
    "where": np.where,
    "add": lambda x, y, alpha=1: x + y if alpha == 1 else x + alpha * y,
    "mul": np.multiply,
    "mm": np.matmul,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "eq": np.equal,
    "lt": np.less,
    "ge": np.greater_equal,
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "all.default": over(np.all),
    "sum": over(np.sum),
}


def kernel_for(op: str) -> Callable[..., Any]:
    name = op.removeprefix("aten.")
    return KERNELS.get(name) or KERNELS[name.partition(".")[0]]


class Chip:
    ops = [f"aten.{name}" for name in KERNELS]
    dtypes = ["float32", "int32", "bool"]

    def compile(self, graph: primref.Graph) -> Callable[..., list[Any]]:
        steps = [(kernel_for(node.op), node.args, node.kwargs, node.outputs[0]) for node in graph.nodes]

        def run(*inputs: Any) -> list[Any]:
            values = {one.name: np.from_dlpack(array) for one, array in zip(graph.inputs, inputs, strict=True)}
            for kernel, args, kwargs, result in steps:
                operands = [values[arg.name] if isinstance(arg, primref.Tensor) else arg for arg in args]
                with np.errstate(all="ignore"):
                    values[result.name] = (
                        np.array(kernel(*operands, **kwargs)).astype(result.dtype).reshape(result.shape)
                    )
            return [values[value.name] for value in [*graph.outputs, *graph.mutations.values()]]

        return run


def to_chip(declared: primref.Input, held: Any) -> Any:
    """The host's part: a contiguous copy, in the dtype that the graph has been narrowed to."""
    array = np.from_dlpack(held)
    narrowed = array.astype(declared.value.dtype, order="C")
    if array.dtype != narrowed.dtype and not np.array_equal(array, narrowed):
        raise ValueError(f"{declared.name} does not fit in {narrowed.dtype}")
    return narrowed


def run_model(path: str | Path, inputs: dict[str, Any]) -> dict[str, Any]:
    graph = primref.decompose(primref.load(path), TARGET)
    arrays = [to_chip(one, inputs[one.name] if one.role == "input" else one.load()) for one in graph.inputs]
    *results, checks_hold = Chip().compile(graph)(*arrays)[: len(graph.outputs)]
    if not checks_hold:
        raise IndexError("one of the model's checks has failed")
    names = [output.name for output in graph.outputs]
    return {
        name: array.astype(graph.host_dtypes.get(name, array.dtype))
        for name, array in zip(names, results, strict=False)
    }


if __name__ == "__main__":
    print(run_model(sys.argv[1], primref.load_tensors(sys.argv[2])))
