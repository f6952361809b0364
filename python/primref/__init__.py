"""Rewrites PyTorch's ATen ops into a few primitives without changing their meaning.

graph = primref.decompose(primref.load("model.pt2"), "prims")
primref.save(graph, "lowered.json")
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from . import _core, cuda, ops
from ._core import (
    Executor,
    Graph,
    Input,
    Misfit,
    Node,
    Op,
    Size,
    Tensor,
    __version__,
    bind_sizes,
    check,
    decompose,
    from_dlpack,
    get_num_threads,
    load,
    load_tensors,
    manual_seed,
    placeholder,
    release_cache,
    save,
    set_num_threads,
    symbol,
    tensor,
    to_html,
    to_onnx,
    to_stablehlo,
)

__all__ = [
    "Executor",
    "Graph",
    "Input",
    "Misfit",
    "Node",
    "Op",
    "Size",
    "Tensor",
    "__version__",
    "bind_sizes",
    "check",
    "cuda",
    "decompose",
    "define_op",
    "from_dlpack",
    "get_num_threads",
    "load",
    "load_tensors",
    "manual_seed",
    "ops",
    "placeholder",
    "release_cache",
    "run",
    "save",
    "set_num_threads",
    "symbol",
    "tensor",
    "to_html",
    "to_onnx",
    "to_stablehlo",
    "trace",
]


def run(graph: Graph, /, *inputs: Any, backend: str = "cpu", **named: Any) -> Any:
    """Runs a graph once, on DLPack tensors given in order, by name, or as one dict.

    Returns the output, or a tuple of several. To run it again and again, make an `Executor`.
    """
    if len(inputs) == 1 and isinstance(inputs[0], Mapping):
        return Executor(graph, backend).run(**inputs[0], **named)
    return Executor(graph, backend).run(*inputs, **named)


def define_op(schema: str, rule: Callable[..., Any], doc: str = "") -> Op:
    """Defines a custom op by a rule, which takes the op's arguments and calls `primref.ops`.

    `schema` is as PyTorch writes it: "mylib::swirl(Tensor x, float by=1.0) -> Tensor". Graphs that are loaded or traced
    from here on can then be checked, lowered and run with the op. It is also `primref.ops.mylib.swirl`.
    """
    op = _core.define_op(schema, rule, doc)
    ops._add(op)
    return op


def trace(function: Callable[..., Any], /, *examples: Any) -> Graph:
    """Records what `function` does with `primref.ops` and with `x[...]`.

    Each tensor or `placeholder` among the examples, or in a list among them, becomes an input that is named after its
    parameter. Any other example is passed as it is.
    """
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    names = [p.name for p in inspect.signature(function).parameters.values() if p.kind in positional]
    names += [f"arg_{position}" for position in range(len(names), len(examples))]
    return _core.trace(function, names, examples)
