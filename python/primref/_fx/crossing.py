"""What goes into a compiled graph from PyTorch, and what comes back."""

import collections
import dataclasses
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

import torch
from torch.fx import Node

from .. import _core
from .describe import NUMBERS_AS_TENSORS
from .pieces import Piece, PieceFunction, viewed_by


def as_pytorch(value: Any) -> Any:
    if isinstance(value, _core.Tensor):
        return value.to_torch()
    return torch.from_dlpack(value) if hasattr(value, "__dlpack__") and not isinstance(value, torch.Tensor) else value


def results_in_pytorch(results: Any) -> list[Any]:
    """A function with one output returns it bare."""
    return list(map(as_pytorch, results if isinstance(results, list | tuple) else [results]))


def places_of_views(outputs: Sequence[Any]) -> list[int]:
    return [place for place, node in enumerate(outputs) if isinstance(node, Node) and viewed_by(node)]


def with_views_apart(
    results: list[Any], views: Sequence[int], inputs: Iterable[Any], weight_ids: Container[int] = ()
) -> list[Any]:
    """A view in its base's own layout crosses as the base itself. In eager PyTorch it is another object, which `t_` or
    `requires_grad_` can change alone."""
    if views:
        uses = collections.Counter(map(id, (*inputs, *results)))
        for place in views:
            if uses[id(results[place])] > 1 or id(results[place]) in weight_ids:
                results[place] = results[place].view_as(results[place])
    return results


def follow_torch_generator() -> None:
    """Seeds this thread's draws from PyTorch's, which `torch.manual_seed` and checkpoints repeat."""
    _core.manual_seed(int(torch.randint(2**62, (), device="cpu")))


def is_as_recorded(given: Any, node: Node) -> bool:
    recorded = node.meta.get("val")
    if not isinstance(recorded, torch.Tensor) or not isinstance(given, torch.Tensor):
        return True
    if given.dtype is not recorded.dtype or given.dim() != recorded.dim():
        return False
    # PyTorch makes a size symbolic only where it is at least 2, unless it depends on data.
    return all(
        size == like if isinstance(like, int) else size > 1 or not like.node.has_hint() or like.node.hint < 2
        for size, like in zip(given.shape, recorded.shape, strict=True)
    )


def following_inputs(
    piece: Piece, compile_piece: Callable[[Piece], PieceFunction], recorded: PieceFunction
) -> PieceFunction:
    """Runs the piece on inputs that may differ from their metadata. `recorded` is the piece as compiled for that.

    For some by-products, such as a norm's statistics, PyTorch records another dtype or shape than kernels give.
    The first call shows whether the piece gets any of those. If so, it is compiled again for what it really gets."""
    deviating: list[int] | None = None
    variants: dict[tuple[Any, ...], PieceFunction] = {(): recorded}

    def primref_piece(*inputs: Any) -> Sequence[Any]:
        nonlocal deviating
        if deviating is None:
            deviating = [i for i, node in enumerate(piece.inputs) if not is_as_recorded(inputs[i], node)]
        if not deviating:
            return recorded(*inputs)
        key = tuple((inputs[i].dtype, inputs[i].shape) for i in deviating)
        if key not in variants:
            actual = {piece.inputs[i]: torch.empty_like(inputs[i], device="meta") for i in deviating}
            variants[key] = compile_piece(dataclasses.replace(piece, actual_inputs=actual))
        return variants[key](*inputs)

    return primref_piece


def piece_function(piece: Piece, graph: _core.Graph, run: Callable[..., Any], device: torch.device) -> PieceFunction:
    """`run` computes `graph`, which is the piece or what that was lowered to, on `device`."""
    is_random = graph.is_random
    kinds = (type(node.meta.get("val")) for node in piece.inputs)
    numbers = {place: NUMBERS_AS_TENSORS[kind] for place, kind in enumerate(kinds) if kind in NUMBERS_AS_TENSORS}

    def primref_piece(*given: Any) -> Sequence[Any]:
        if is_random:
            follow_torch_generator()
        inputs = list(given)
        for place, dtype in numbers.items():
            inputs[place] = torch.full((), inputs[place], dtype=dtype, device=device)
        return results_in_pytorch(run(*inputs))

    return primref_piece
