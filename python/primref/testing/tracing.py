"""The reference as a lowered graph with symbolic sizes."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.export import Dim
from torch.utils import _pytree as pytree

from .. import Graph, decompose
from ..torch import to_graph
from .subject import Subject, parameter_names

# For each dim of each tensor: None if it is fixed, `Dim.AUTO`, or the caller's own `Dim`.
DimSpecs = list[list[Any]]


def dim_specs(subject: Subject, dynamic_shapes: Any) -> DimSpecs:
    """Reads `torch.export`'s `dynamic_shapes`. An argument that a dict leaves out varies in every dim."""
    by_argument: dict[int, Any] = {}
    if isinstance(dynamic_shapes, Mapping):
        for name, spec in dynamic_shapes.items():
            known = [names for names in (subject.argument_names, parameter_names(subject.kernel)) if name in names]
            if not known:
                raise ValueError(f"dynamic_shapes names {name!r}, and the arguments are {subject.argument_names}")
            by_argument[known[0].index(name)] = spec
    elif isinstance(dynamic_shapes, tuple | list) and len(dynamic_shapes) == len(subject.example):
        by_argument = dict(enumerate(dynamic_shapes))
    elif dynamic_shapes is not None:
        raise ValueError(f"dynamic_shapes must be a dict, or have {len(subject.example)} items as the example has")

    specs: DimSpecs = []
    for position, argument in enumerate(subject.example):
        leaves, structure = pytree.tree_flatten(argument)
        given = by_argument.get(position, Dim.AUTO)
        is_for_all = given is None or given is Dim.AUTO
        for leaf, spec in zip(
            leaves, [given] * len(leaves) if is_for_all else structure.flatten_up_to(given), strict=True
        ):
            if isinstance(leaf, torch.Tensor):
                specs.append(specs_of_tensor(subject.names[len(specs)], leaf.ndim, spec))
    return specs + [[None] * weight.ndim for weight in subject.examples[len(specs) :]]


def specs_of_tensor(name: str, rank: int, spec: Any) -> list[Any]:
    if spec is None or spec is Dim.AUTO:
        return [spec] * rank
    by_dim = spec if isinstance(spec, Mapping) else dict(enumerate(spec))
    if any(not -rank <= dim < rank for dim in by_dim):
        raise ValueError(f"dynamic_shapes gives {name} the dims {list(by_dim)}, and it has {rank}")
    specs = [by_dim.get(dim, by_dim.get(dim - rank)) for dim in range(rank)]
    return [None if isinstance(each, int) or each == Dim.STATIC else each for each in specs]


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """An export that fails prints the graph so far."""
    # PyTorch's trace ignores `logging.disable`, and pytest would print its empty records with each failure.
    trace = logging.getLogger("torch.__trace")
    level, was_disabled, trace.disabled = logging.root.manager.disable, trace.disabled, True
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)
        trace.disabled = was_disabled


class Flattened(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, subject: Subject) -> None:
        super().__init__()
        self.call = subject.call_reference

    def forward(self, operands: list[torch.Tensor]) -> Any:
        return pytree.tree_leaves(self.call(operands))


def lowered_reference(subject: Subject, specs: DimSpecs) -> Graph:
    """Its inputs with the role "input" are the subject's tensors."""

    def export(devices: list[Any]) -> Any:
        operands = [x.to(device, copy=True) for x, device in zip(subject.examples, devices, strict=True)]
        with quietly(), torch.no_grad():
            return torch.export.export(Flattened(subject), (operands,), dynamic_shapes=(specs,), strict=False)

    # On a GPU, an export also guards the sizes at which PyTorch would pick another kernel of its own.
    try:
        program = export(["cpu"] * len(specs))
    except Exception:
        if subject.device.type == "cpu":
            raise
        program = export(subject.devices)
    with quietly():
        return decompose(to_graph(program), partial=True)
