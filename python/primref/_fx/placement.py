"""Which backend runs a graph of PyTorch's.

A graph on a GPU often has a few tensors on the CPU: a scalar, a literal, a range that it then moves. To cut the graph
at each would cost far more than to compute them on the GPU too. So its inputs on the CPU are copied there, a move
between the two becomes a plain copy, and each output that belongs on the CPU is copied back.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .. import _core
from . import devices
from .crossing import results_in_pytorch
from .pieces import Piece, viewed_by

CPU = torch.device("cpu")
# A larger input that the CPU computes on, such as a table of embeddings, has been left there for a reason.
MOST_MOVED_ELEMENTS = 4096


def is_on_cpu(value: Any) -> bool:
    return isinstance(value, Node) and devices.device_of(value) == CPU


def is_small(node: Node) -> bool:
    value = node.meta["val"]
    count = value.numel() if isinstance(value, torch.Tensor) else None
    return isinstance(count, int) and count <= MOST_MOVED_ELEMENTS


def base_on_cpu(node: Node) -> Node:
    while (base := viewed_by(node)) and is_on_cpu(base):
        node = base
    return node


class Placement:
    """`backend` is the one that the caller has named, if any."""

    def __init__(
        self, inputs: Sequence[Node], outputs: Sequence[Any], used: Iterable[torch.device | None], backend: str | None
    ) -> None:
        places = {device for device in used if device}
        gpus = sorted(str(device) for device in places if device.type == "cuda")
        if len(gpus) > 1:
            raise NotImplementedError(f"primref runs a graph on one GPU, and this has tensors on {' and '.join(gpus)}")
        self.backend = gpus[0] if gpus and not backend else backend or "cpu"
        self.device = torch.device(self.backend) if self.backend.partition(":")[0] == "cuda" else CPU
        self.gathers = bool(gpus) and places == {CPU, torch.device(gpus[0])}
        self.moved_inputs = [node.name for node in inputs if self.gathers and is_on_cpu(node)]
        self.moved_outputs = [place for place, node in enumerate(outputs) if self.gathers and is_on_cpu(node)]
        if self.gathers:
            refuse_costly_or_shared(list(filter(is_on_cpu, inputs)), list(filter(is_on_cpu, outputs)))

    @staticmethod
    def of_module(module: GraphModule, outputs: Sequence[Any], backend: str | None) -> "Placement":
        return Placement(module.graph.find_nodes(op="placeholder"), outputs, devices.used_by(module), backend)

    @staticmethod
    def of_piece(piece: Piece, backend: str | None) -> "Placement":
        return Placement(piece.inputs, piece.outputs, map(devices.device_of, (*piece.inputs, *piece.nodes)), backend)

    def executor(self, graph: _core.Graph, seed: int | None = None) -> _core.Executor:
        executor = _core.Executor(graph, self.backend, seed=seed)
        for name in set(self.moved_inputs).intersection(executor._written):
            raise NotImplementedError(f"primref cannot write '{name}' on the CPU in a graph that runs on a GPU")
        return executor

    def moved(self, value: Any) -> Any:
        return value.detach().to(self.device) if isinstance(value, torch.Tensor) else value

    def run(self, executor: _core.Executor, inputs: dict[str, Any]) -> list[Any]:
        """The outputs as PyTorch's tensors, for inputs by their names."""
        if self.device is not CPU and not any(getattr(value, "is_cuda", False) for value in inputs.values()):
            # Otherwise the tensors bring their stream along.
            _core.cuda_set_stream(self.device.index or 0, torch.cuda.current_stream(self.device).cuda_stream)
        if self.moved_inputs:
            inputs = inputs | {name: self.moved(inputs[name]) for name in self.moved_inputs if name in inputs}
        outputs = results_in_pytorch(executor.run(**inputs))
        for place in self.moved_outputs:
            outputs[place] = outputs[place].cpu()
        return outputs

    def function_of(self, graph: _core.Graph) -> Callable[..., list[Any]]:
        """It takes all the graph's inputs in order."""
        executor, names = self.executor(graph), [one.name for one in graph.inputs]
        return lambda *inputs: self.run(executor, dict(zip(names, inputs, strict=True)))


def refuse_costly_or_shared(inputs: Sequence[Node], outputs: Sequence[Node]) -> None:
    """For the inputs and outputs on the CPU, which will be copied."""
    for node in inputs:
        if not is_small(node) and any(map(is_on_cpu, node.users)):
            raise NotImplementedError(f"primref does not copy all of '{node.name}' to the GPU to compute on it there")
    taken = set(inputs)
    for node in outputs:
        if (base := base_on_cpu(node)) in taken:
            raise NotImplementedError(f"a copy of '{node.name}' from the GPU would not share memory with '{base.name}'")
        taken.add(base)
