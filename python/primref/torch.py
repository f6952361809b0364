"""The pass on a `torch.export.ExportedProgram`. Only this module needs PyTorch."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any

import torch
from torch._export.serde import schema, serialize
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from . import _core
from ._literals import with_literals_as_nodes


def to_graph(program: torch.export.ExportedProgram) -> _core.Graph:
    """The program's graph, without its weights. Weights that share a storage are known to."""
    major, minor = schema.SCHEMA_VERSION
    serializer = serialize.GraphModuleSerializer(program.graph_signature, program.module_call_graph)
    serializer.serialize_sym_op_inputs = functools.partial(_size_arguments, serializer)  # type: ignore[method-assign]
    description = schema.ExportedProgram(
        graph_module=serializer.serialize(with_literals_as_nodes(program.graph_module)),
        opset_version={},
        range_constraints=serialize.serialize_range_constraints(program.range_constraints),
        schema_version=schema.SchemaVersion(major, minor),
        torch_version=torch.__version__,
        guards_code=program._guards_code,
    )
    places = {
        name: (weight.untyped_storage()._cdata, weight.dtype, weight.shape, weight.stride(), weight.storage_offset())
        for name, weight in {**program.state_dict, **program.constants}.items()
        if isinstance(weight, torch.Tensor)
    }
    return _core.from_exported_program(serialize._to_json_bytes(description).decode(), places)


def decompose(
    program: torch.export.ExportedProgram,
    to: str | PathLike[str] | dict[str, Any] = "prims",
    *,
    keep: Sequence[Any] = (),
    rules: Mapping[Any, Callable[..., Any]] | None = None,
    functional: bool = False,
    checks: bool = True,
    partial: bool = False,
) -> torch.export.ExportedProgram:
    """Takes the place of `program.run_decompositions()`. The result holds the very same weight tensors.

    The options are those of `primref.decompose`. An op may also be given as its `torch.ops` overload.
    """
    lowered = _core.decompose(
        to_graph(program),
        to,
        keep=[_name_of(op) for op in keep],
        rules={_name_of(op): rule for op, rule in (rules or {}).items()},
        functional=functional,
        checks=checks,
        partial=partial,
    )
    description = serialize._dict_to_dataclass(schema.ExportedProgram, json.loads(_core.to_exported_program(lowered)))
    result: torch.export.ExportedProgram = serialize.ExportedProgramDeserializer().deserialize(
        description, dict(program.state_dict), dict(program.constants), program.example_inputs
    )
    return result


def assert_rule_matches(op: Any, *args: Any, **kwargs: Any) -> None:
    """Tests the rule that `primref.define_op` gave a custom op against PyTorch's own kernel, on one call.

    `op` is the overload in `torch.ops`. The call is exported, lowered in place and functionally, and run on the
    reference. Its results, and its tensors afterwards, must be close to eager PyTorch's.
    """
    leaves, structure = tree_flatten((args, kwargs))

    def forward(*tensors: Any) -> list[Any]:
        given = iter(tensors)
        positional, keywords = tree_unflatten([next(given) if torch.is_tensor(x) else x for x in leaves], structure)
        return [x for x in tree_leaves(op(*positional, **keywords)) if x is not None]

    def copies() -> tuple[Any, ...]:
        return tuple(x.detach().clone() for x in leaves if torch.is_tensor(x))

    module = torch.nn.Module()
    module.forward = forward
    graph = to_graph(torch.export.export(module, copies()))
    theirs = copies()
    expected = [*forward(*theirs), *theirs]
    for functional in (False, True):
        ours = copies()
        results = _core.Executor(_core.decompose(graph, functional=functional), "reference").run(*ours)
        actual = [torch.from_dlpack(x) for x in tree_leaves(results) if x is not None]
        torch.testing.assert_close([*actual, *ours], expected, equal_nan=True)


def _size_arguments(serializer: Any, op: Any, args: Sequence[Any]) -> list[Any]:
    """PyTorch's own refuses some operations on sizes that an export may hold, such as `math.ceil`."""
    names = [arg.name for arg in op._schema.arguments] if isinstance(op, torch._ops.OpOverload) else "abc"
    kind = schema.ArgumentKind.POSITIONAL
    return [schema.NamedArgument(names[i], serializer.serialize_input(arg), kind) for i, arg in enumerate(args)]


def _name_of(op: Any) -> str:
    return op.name if isinstance(op, _core.Op) else str(op)
