"""Lowering and running a `torch.export.ExportedProgram`, and a backend for `torch.compile`. It needs PyTorch."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from . import _core
from ._fx import private
from ._fx.build import program_from
from ._fx.compiling import compile_backend
from ._fx.describe import Detail
from ._fx.folding import with_weights
from ._fx.retracing import readable
from ._fx.runner import Runner

__all__ = ["Runner", "assert_rule_matches", "compile_backend", "decompose", "to_graph", "to_jax", "to_onnx"]

private.register_backend("primref", compile_backend())


def to_graph(program: torch.export.ExportedProgram) -> _core.Graph:
    """The program's graph, without its weights. Weights that share a storage are known to."""
    return readable(program, Detail.ALL).graph


def decompose(
    program: torch.export.ExportedProgram,
    to: str | PathLike[str] | dict[str, Any] = "prims",
    *,
    keep: Sequence[Any] = (),
    rules: Mapping[Any, Callable[..., Any]] | None = None,
    functional: bool = False,
    checks: bool = True,
    partial: bool = False,
    fold: str | None = None,
) -> torch.export.ExportedProgram:
    """Takes the place of `program.run_decompositions()`. The result holds the very same weight tensors, but for
    those that `fold` replaces.

    The options are those of `primref.decompose`. An op may also be given as its `torch.ops` overload.
    """
    source = readable(program, Detail.PLACE_AND_NUMBER)
    folds = fold not in (None, "none")
    lowered = _core.decompose(
        with_weights(source.graph, source.program) if folds else source.graph,
        to,
        keep=[_name_of(op) for op in keep],
        rules={_name_of(op): rule for op, rule in (rules or {}).items()},
        functional=functional,
        checks=checks,
        partial=partial,
        keep_detach=True,
        fold=fold,
    )
    return program_from(lowered, source.program, source.origins)


def to_jax(
    program: torch.export.ExportedProgram,
    *,
    checks: bool = True,
    precision: str = "highest",
    donate: bool = False,
    seed: int = 0,
) -> tuple[Callable[..., Any], dict[str, Any]]:
    """The program as a function of JAX arrays, and its weights and buffers by name. It needs JAX.

    `function(state, *args, **kwargs)` gives the outputs and the new state, also under `jax.jit`. If the program writes
    to an argument, a third result is `(args, kwargs)` with the new values. A call that PyTorch would refuse raises an
    error, unless `checks=False`. `precision` is that of float32 products. With `donate`, the arrays that a call writes
    are updated in place, and the old ones must not be used again. `seed` starts the random draws.
    """
    from ._jax.function import Function

    function = Function(program, checks, precision, donate)
    return function, function.initial_state(seed)


def to_onnx(
    program: torch.export.ExportedProgram,
    path: str | PathLike[str],
    opset: int = 20,
    *,
    to: str | PathLike[str] | dict[str, Any] = "onnx",
    checks: bool = True,
    input_names: Sequence[str] = (),
    output_names: Sequence[str] = (),
    dim_names: dict[str, dict[int, str]] | None = None,
    external_data: bool = False,
) -> list[Path]:
    """Writes the program as an ONNX model with its weights, and returns the files written.

    The options are those of `primref.to_onnx`.
    """
    source = readable(program, Detail.PLACE)
    written: list[Path] = _core.to_onnx(
        with_weights(source.graph, source.program),
        path,
        to=to,
        opset=opset,
        checks=checks,
        input_names=input_names,
        output_names=output_names,
        dim_names=dim_names,
        external_data=external_data,
    )
    return written


def assert_rule_matches(op: Any, *args: Any, **kwargs: Any) -> None:
    """Tests the rule that `primref.define_op` gave a custom op against PyTorch's own kernel, on one call.

    `op` is the overload in `torch.ops`. The call is exported, lowered in place and functionally, and run on the
    reference. Its results, and its tensors afterwards, must be close to eager PyTorch's.
    """
    leaves, structure = private.pytree.tree_flatten((args, kwargs))

    def forward(*tensors: Any) -> list[Any]:
        given = iter(tensors)
        positional, keywords = private.pytree.tree_unflatten(
            [next(given) if torch.is_tensor(x) else x for x in leaves], structure
        )
        return [x for x in private.pytree.tree_leaves(op(*positional, **keywords)) if x is not None]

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
        actual = [torch.from_dlpack(x) for x in private.pytree.tree_leaves(results) if x is not None]
        torch.testing.assert_close([*actual, *ours], expected, equal_nan=True)


def _name_of(op: Any) -> str:
    return op.name if isinstance(op, _core.Op) else str(op)
