"""Weights on their way into the pass, and the constants that folding leaves in their place."""

from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec, TensorArgument
from torch.fx import Node

from .. import _core
from .describe import weights_of

WEIGHT_KINDS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


def with_weights(graph: _core.Graph, program: ExportedProgram) -> _core.Graph:
    tensors = {name: x for name, x in weights_of(program).items() if torch.is_tensor(x) and not x.is_meta}
    return _core.with_weights(graph, {name: x.detach().cpu() for name, x in tensors.items()})


def inputs_and_weights(
    lowered: _core.Graph, source: ExportedProgram, device: torch.device
) -> tuple[list[tuple[InputSpec, Node | None]], dict[str, Any], dict[str, Any]]:
    """The lowered graph's inputs, each with the source's placeholder unless folding has made it; its state dict; and
    its constants."""
    pairs = zip(source.graph_signature.input_specs, source.graph.find_nodes(op="placeholder"), strict=True)
    given: list[tuple[InputSpec, Node | None]] = [pair for pair in pairs if pair[0].kind != InputKind.TOKEN]
    inputs = lowered.inputs
    kept = {one.target for one in inputs}
    gone = {spec.target for spec, _ in given if spec.kind in WEIGHT_KINDS and spec.target not in kept}
    given = [pair for pair in given if pair[0].target not in gone]
    state = {name: x for name, x in source.state_dict.items() if name not in gone}
    constants = {name: x for name, x in source.constants.items() if name not in gone}
    known = {spec.target for spec, _ in given}
    for place, one in enumerate(inputs):
        if one.role == "constant" and one.target not in known:
            constants[one.target] = torch.from_dlpack(one.load()).to(device)
            given.insert(place, (InputSpec(InputKind.CONSTANT_TENSOR, TensorArgument(one.name), one.target), None))
    return given, state, constants
