"""`torch.compile` with its default backend, Inductor. Each case costs a compilation, which takes seconds."""

from typing import Any

import torch
from torch._dynamo.exc import Unsupported, UserError

from .. import Graph
from .traced import Program, Traced, skip


class Compiled(Traced):
    """`python:primref.conform.compiled:Compiled`, or with a device `python:primref.conform.compiled:Compiled:cuda`."""

    timeout = 300

    def __init__(self, device: str = "cpu") -> None:
        super().__init__(device)
        self.name = f"PyTorch {torch.__version__}, torch.compile on {device}"

    def whole(self, function: Program, graph: Graph) -> Program:
        """One compilation serves each size that its guards allow."""
        return self.compiled(
            function, dynamic=any(not isinstance(size, int) for x in graph.inputs for size in x.value.shape)
        )

    def program_for(self, function: Program, inputs: list[Any]) -> Program:
        return self.compiled(function, dynamic=False)

    def compiled(self, function: Program, dynamic: bool) -> Program:
        torch.compiler.reset()
        # After a graph break the op would run eagerly, and pass without having been compiled.
        compiled = torch.compile(function, fullgraph=True, dynamic=dynamic)

        def program(*tensors: Any) -> Any:
            try:
                return compiled(*tensors)
            except (Unsupported, UserError) as error:
                raise skip("graph break", error) from error
            except NotImplementedError as error:
                # An eager kernel that Inductor falls back on refuses a dtype so.
                raise RuntimeError(str(error)) from error

        return program
