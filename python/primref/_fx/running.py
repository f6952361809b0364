"""Running PyTorch's programs on primref's backends."""

from collections.abc import Callable
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind

from .. import _core
from . import private
from .describe import Origins, graph_of_module, graph_of_program

Compiler = Callable[[_core.Graph], Callable[..., Any]]
# Stands for every symbol, where only the order of strides is in question.
TYPICAL_SIZE = 5040


def as_torch(value: Any) -> Any:
    return torch.from_dlpack(value) if hasattr(value, "__dlpack__") and not isinstance(value, torch.Tensor) else value


def as_list(results: Any) -> list[Any]:
    return list(results) if isinstance(results, list | tuple) else [results]


def follow_torch_generator() -> None:
    """Seeds this thread's draws from PyTorch's, which `torch.manual_seed` and checkpoints repeat."""
    _core.manual_seed(int(torch.randint(2**62, (), device="cpu")))


class Runner:
    """Runs an export on a primref backend. It is called as `program.module()` is.

    It reads and writes the program's own weights and the caller's tensors, without copies. There is no autograd.
    Random ops follow `torch.manual_seed`, or with a `seed`, draw the same in each call.
    """

    def __init__(self, program: ExportedProgram, backend: str = "cpu", *, seed: int | None = None) -> None:
        graph = graph_of_program(program, Origins(by_number=False))
        weights = {**program.state_dict, **program.constants}
        self._executor = _core.Executor(graph, backend, seed=seed)
        self._draws_from_torch = seed is None and graph.is_random
        self._weights = {one.name: weights[one.target] for one in graph.inputs if one.role != "input"}
        self._names = [one.name for one in graph.inputs if one.role == "input"]
        self._output_count = len(graph.outputs)
        self._inputs, self._outputs = program.call_spec
        self._is_training_step = any(
            spec.kind == OutputKind.LOSS_OUTPUT for spec in program.graph_signature.output_specs
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            leaves = self._inputs.flatten_up_to((args, kwargs))
        except ValueError as error:
            raise TypeError(f"the program takes arguments of the form {self._inputs}: {error}") from None
        if self._draws_from_torch:
            follow_torch_generator()
        results = self._executor.run(**self._weights, **dict(zip(self._names, leaves, strict=True)))
        outputs = list(map(as_torch, as_list(results)[: self._output_count]))
        return tuple(outputs) if self._is_training_step else private.pytree.tree_unflatten(outputs, self._outputs)


def on_backend(backend: str) -> Compiler:
    def compile_graph(graph: _core.Graph) -> Callable[..., Any]:
        executor = _core.Executor(graph, backend)
        names = [one.name for one in graph.inputs]
        return lambda *inputs: executor.run(**dict(zip(names, inputs, strict=True)))

    return compile_graph


class Unpadder:
    """Cuts each padded output to its true sizes, and leaves those out. An `Executor` has done so already."""

    def __init__(self, graph: _core.Graph) -> None:
        self.names = [getattr(output, "name", "") for output in graph.outputs]
        self.padded = graph.host_sizes
        self.sizes = {name for dims in self.padded.values() for name in dims if name}

    def __call__(self, results: list[Any]) -> list[Any]:
        if not self.names or len(results) == len(self.names) - len(self.sizes):
            return results
        if len(results) != len(self.names):
            raise ValueError(f"the compiled function gave {len(results)} outputs, and its graph has {len(self.names)}")
        named = dict(zip(self.names, results, strict=True))
        for name, dims in self.padded.items():
            named[name] = named[name][tuple(slice(size and int(named[size])) for size in dims)].contiguous()
        pairs = zip(self.names, results, strict=True)
        return [named[name] if name in self.padded else result for name, result in pairs if name not in self.sizes]


def dense_order(like: torch.Tensor) -> list[int] | None:
    """The dims of a fake tensor from the outermost on, unless it has gaps or repeats."""

    def typical(size: Any) -> int:
        if isinstance(size, int):
            return size
        return int(size.node.expr.xreplace(dict.fromkeys(size.node.expr.free_symbols, TYPICAL_SIZE)))

    shape, strides = [list(map(typical, sizes)) for sizes in (like.shape, like.stride())]
    order = sorted(range(len(shape)), key=lambda dim: -strides[dim])
    step = 1
    for dim in reversed(order):
        if shape[dim] != 1 and strides[dim] != step:
            return None
        step *= shape[dim]
    return order


def restorer(like: Any) -> Callable[[Any], Any]:
    """Gives an output the dtype and the layout that PyTorch has recorded, and by which it takes views of it."""
    if not isinstance(like, torch.Tensor):
        return lambda output: output
    dtype, order = like.dtype, dense_order(like)

    def restore(output: torch.Tensor) -> torch.Tensor:
        if order is None or output.permute(order).is_contiguous():
            return output.to(dtype)
        return torch.empty_permuted(output.shape, order, dtype=dtype, device=output.device).copy_(output)

    return restore


def compile_backend(to: Any = "prims", compiler: Compiler | None = None, **options: Any) -> Any:
    """A backend for `torch.compile` that lowers each graph to the target `to`, with the options of `decompose`.

    `compiler(graph)` returns a function from the graph's inputs to its output, or a list or tuple of several. They are
    DLPack tensors or numbers. By default the `cpu` backend runs the graph.
    """

    def compile_module(module: torch.fx.GraphModule) -> Callable[..., list[Any]]:
        graph = _core.decompose(graph_of_module(module), to, **options)
        run = (compiler or on_backend("cpu"))(graph)
        is_random, without_padding = graph.is_random, Unpadder(graph)
        restorers = [
            restorer(node.meta["val"] if isinstance(node, torch.fx.Node) else node)
            for node in module.graph.output_node().args[0]
        ]

        def call(*inputs: Any) -> list[Any]:
            if is_random:
                follow_torch_generator()
            given = run(*(x.detach() if isinstance(x, torch.Tensor) else x for x in inputs))
            results = without_padding(list(map(as_torch, as_list(given))))
            if graph.has_verdict and not results[-1]:
                raise RuntimeError("one of the compiled graph's checks has failed")
            return [restore(output) for restore, output in zip(restorers, results, strict=False)]

        return call

    return private.aten_backend(compile_module)
