"""Holds an exported function to eager PyTorch on every route through primref."""

import copy
import tempfile

import primref
import primref.torch
import torch
from torch.utils import _pytree as pytree

VERDICT = {"ops": ["prims"], "asserts": "output"}
LOWERINGS = {
    "prims": {},
    "functional": {"functional": True},
    "core-aten": {"to": "core-aten"},
    "explicit": {"to": "explicit"},
    "verdict": {"to": VERDICT},
    "accelerator": {"to": "accelerator", "partial": True},
}


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def export(function, *inputs, dynamic=False):
    """With `dynamic`, every dim of every input that is longer than 1 is."""
    module = function if isinstance(function, torch.nn.Module) else Function(function)
    dims = tuple({dim: torch.export.Dim.AUTO for dim in range(x.dim())} for x in inputs if dynamic)
    shapes = ((dims,) if isinstance(module, Function) else dims) if dynamic else None
    return torch.export.export(module, copy.deepcopy(inputs), dynamic_shapes=shapes)


def saved_and_loaded(program):
    with tempfile.NamedTemporaryFile(suffix=".pt2") as file:
        torch.export.save(program, file.name)
        return primref.load(file.name)


def outcome(function, inputs):
    """The outputs, and then the inputs as the call has left them."""
    inputs = copy.deepcopy(inputs)
    outputs = pytree.tree_leaves(function(*inputs))
    return [torch.as_tensor(x) if isinstance(x, int | torch.Tensor) else torch.from_dlpack(x) for x in outputs] + [
        *inputs
    ]


def runner(graph, backend):
    def run(*inputs):
        outputs = pytree.tree_leaves(primref.run(graph, *inputs, backend=backend))
        if graph.has_verdict:
            assert outputs.pop().tolist()
        return outputs

    return run


def assert_keeps_meaning(function, *calls, dynamic=False, routes=tuple(LOWERINGS), **tolerances):
    """Exports with the first call's inputs. Each call is then made on each backend, and in PyTorch after the pass."""
    program = export(function, *calls[0], dynamic=dynamic)
    source = saved_and_loaded(program) if program.constants else primref.torch.to_graph(program)
    expected = [outcome(function, inputs) for inputs in calls]

    def require_same(lowered, route, wanted=None):
        for inputs, want in wanted or zip(calls, expected, strict=True):
            got = outcome(lowered, inputs)
            torch.testing.assert_close(got, want, **tolerances, msg=lambda text: f"{route}: {text}")

    require_same(runner(primref.Graph.from_json(source.to_json()), "cpu"), "as exported")
    for route in routes:
        options = LOWERINGS[route]
        if route == "accelerator" and dynamic:
            for inputs, want in zip(calls, expected, strict=True):
                shapes = {one.name: x.shape for one, x in zip(source.inputs[-len(inputs) :], inputs, strict=True)}
                graph = primref.decompose(primref.bind_sizes(source, shapes=shapes), **options)
                require_same(runner(graph, "cpu"), route, [(inputs, want)])
            continue
        graph = primref.Graph.from_json(primref.decompose(source, **options).to_json())
        assert primref.check(graph, options.get("to", "prims")) == [] or route == "functional", route
        for backend in ("reference", "cpu"):
            require_same(runner(graph, backend), f"{route} on {backend}")
        if route != "verdict":
            require_same(primref.torch.decompose(program, **options).module(), f"{route} in PyTorch")
    return source


def nodes_in(graph):
    """Those of its regions too."""
    for node in graph.nodes:
        yield node
        for arg in node.args:
            if isinstance(arg, primref.Graph):
                yield from nodes_in(arg)


def ops_in(graph):
    return {node.op for node in nodes_in(graph)}
