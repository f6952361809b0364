"""Programs that PyTorch has to trace again before primref can read them."""

import copy
from typing import NamedTuple

from torch.export import ExportedProgram

from .. import _core
from . import private
from .describe import Detail, Origins, graph_of_program, weights_of


class Source(NamedTuple):
    program: ExportedProgram
    graph: _core.Graph
    origins: Origins


def has_transforms(program: ExportedProgram) -> bool:
    """Whether it applies `vmap`, `jvp` or another function of `torch.func`."""
    return any(map(private.is_transform, program.graph.nodes))


def has_subclass_weights(program: ExportedProgram) -> bool:
    return any(map(private.is_wrapper_subclass, weights_of(program).values()))


def retraced(program: ExportedProgram) -> ExportedProgram:
    """The same program with plain tensors and no transforms. The weights' memory is shared."""
    # `run_decompositions` gives a composite op such as `linear` no derivative, so it would drop terms of a tangent.
    if any("dual" in str(node.target) for node in program.graph.nodes if private.is_transform(node)):
        program = private.traced_below_autograd(program)
    return copy.copy(program).run_decompositions({})


def readable(program: ExportedProgram, detail: Detail) -> Source:
    """The program's graph. Tracing takes seconds, so it is only for what the reader cannot follow by itself."""

    def read(source: ExportedProgram) -> Source:
        origins = Origins(detail)
        return Source(source, graph_of_program(source, origins), origins)

    try:
        return read(program)
    except NotImplementedError:
        if not has_transforms(program) and not has_subclass_weights(program):
            raise
    return read(retraced(program))
