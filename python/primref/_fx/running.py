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


def as_torch(value: Any) -> Any:
    return torch.from_dlpack(value) if hasattr(value, "__dlpack__") and not isinstance(value, torch.Tensor) else value


def results_of(executor: _core.Executor, count: int, inputs: dict[str, Any]) -> list[Any]:
    results = executor.run(**inputs)
    return list(results) if count > 1 else [results][:count]


class Runner:
    """Runs an export on a primref backend. It is called as `program.module()` is.

    It reads and writes the program's own weights and the caller's tensors, without copies. There is no autograd.
    """

    def __init__(self, program: ExportedProgram, backend: str = "cpu", *, seed: int | None = None) -> None:
        graph = graph_of_program(program, Origins(by_number=False))
        weights = {**program.state_dict, **program.constants}
        self._executor = _core.Executor(graph, backend, seed=seed)
        self._weights = {one.name: weights[one.target] for one in graph.inputs if one.role != "input"}
        self._names = [one.name for one in graph.inputs if one.role == "input"]
        self._output_count = len(graph.outputs)
        self._inputs, self._outputs = program.call_spec
        self._is_training_step = any(
            spec.kind == OutputKind.LOSS_OUTPUT for spec in program.graph_signature.output_specs
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        keywords = self._inputs.child(1).context
        in_order = {name: kwargs[name] for name in keywords} if set(kwargs) == set(keywords) else kwargs
        leaves, structure = private.pytree.tree_flatten((args, in_order))
        if structure != self._inputs:
            raise TypeError(f"the program takes arguments of the form {self._inputs}, not {structure}")
        results = results_of(
            self._executor, self._output_count, self._weights | dict(zip(self._names, leaves, strict=True))
        )
        outputs = list(map(as_torch, results))
        return tuple(outputs) if self._is_training_step else private.pytree.tree_unflatten(outputs, self._outputs)


def on_backend(backend: str) -> Compiler:
    def compile_graph(graph: _core.Graph) -> Callable[..., Any]:
        executor = _core.Executor(graph, backend)
        names = [one.name for one in graph.inputs]
        # The executor makes the host's conversions, and leaves out the true sizes that it has used.
        count = len(graph.outputs) - len({name for sizes in graph.host_sizes.values() for name in sizes if name})
        return lambda *inputs: results_of(executor, count, dict(zip(names, inputs, strict=True)))

    return compile_graph


def compile_backend(to: Any = "prims", compiler: Compiler | None = None, **options: Any) -> Any:
    """A backend for `torch.compile` that lowers each graph to the target `to`, with the options of `decompose`.

    `compiler(graph)` returns a function from the graph's inputs to a list of its outputs, as DLPack tensors or numbers.
    By default the `cpu` backend runs the graph.
    """

    def compile_module(module: torch.fx.GraphModule) -> Callable[..., list[Any]]:
        graph = _core.decompose(graph_of_module(module), to, **options)
        run = (compiler or on_backend("cpu"))(graph)
        expected = [
            node.meta["val"] if isinstance(node, torch.fx.Node) else node for node in module.graph.output_node().args[0]
        ]

        def call(*inputs: Any) -> list[Any]:
            results = list(map(as_torch, run(*(x.detach() if isinstance(x, torch.Tensor) else x for x in inputs))))
            if graph.has_verdict and not results[-1]:
                raise RuntimeError("one of the compiled graph's checks has failed")
            return [
                y.to(like.dtype) if isinstance(like, torch.Tensor) else y
                for like, y in zip(expected, results, strict=False)
            ]

        return call

    return private.aten_backend(compile_module)
