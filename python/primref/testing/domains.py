"""What each argument holds, by what the lowered reference does with it."""

import enum
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from .. import Graph, Node, Tensor
from .sizes import VIEWS, Expression, Sizes, SizeSpace, family
from .subject import Subject, has_gradient

# Their results hold elements of an operand.
MOVES = VIEWS | {"clone", "_to_copy", "cat", "where", "maximum", "minimum"}
# Minus infinity passes through these on its way to a softmax.
SHIFTS = MOVES | {"add", "sub", "mul", "div"}
ORDERINGS = {"lt", "le", "gt", "ge"}


class Kind(enum.Enum):
    REALS = enum.auto()
    LOGITS = enum.auto()
    MASK = enum.auto()
    INDICES = enum.auto()
    # Rising from 0 to a size.
    OFFSETS = enum.auto()
    INTEGERS = enum.auto()
    # Only values like the example's are drawn.
    OPAQUE = enum.auto()


@dataclass
class Domain:
    kind: Kind
    # Of indices and offsets: each pair is a lowest value and one past the highest.
    limits: list[tuple[Any, Any]] = field(default_factory=list)
    # Values outside the limits that have a meaning, such as an `ignore_index`.
    sentinels: list[int] = field(default_factory=list)

    def span(self, space: SizeSpace, sizes: Sizes) -> range:
        lows, highs = zip(*[[space.expression(end)(sizes) for end in ends] for ends in self.limits], strict=True)
        return range(max(lows), min(highs))


def operands_of(node: Node) -> list[str]:
    return [leaf.name for leaf in tree_leaves((node.args, node.kwargs)) if isinstance(leaf, Tensor)]


class Uses:
    """One walk over the graph that follows each input, which goes by its number, to where it is used."""

    def __init__(self, graph: Graph, space: SizeSpace) -> None:
        self.space = space
        inputs = [each.name for each in graph.inputs if each.role == "input"]
        # For each value: the inputs whose elements it holds, those that it holds scaled or shifted, and all that it
        # depends on.
        self.holds, self.shifts, self.depends = (
            defaultdict(set, {name: {number} for number, name in enumerate(inputs)}) for _ in range(3)
        )
        # The end of the `arange` that a value holds.
        self.counts_to: dict[str, Any] = {}
        self.limits: dict[int, list[tuple[Any, Any]]] = defaultdict(list)
        self.lengths: dict[int, list[tuple[Any, Any]]] = defaultdict(list)
        self.compared_with: dict[int, set[int]] = defaultdict(set)
        self.maximized: set[int] = set()
        self.exponentiated: set[int] = set()
        # They take part in an index or a size, in a way that gives no limits.
        self.addresses: set[int] = set()
        for node in graph.nodes:
            self.note_use(node)
            self.follow(node)

    def follow(self, node: Node) -> None:
        op, operands = family(node.op), operands_of(node)
        values = operands[1:] if op == "where" else operands[:1] if op == "index" else operands
        for output in (each.name for each in node.outputs if isinstance(each, Tensor)):
            self.depends[output] = set().union(*(self.depends[name] for name in operands))
            if op in MOVES or op == "index":
                self.holds[output] = set().union(*(self.holds[name] for name in values))
            if op in SHIFTS:
                self.shifts[output] = set().union(*(self.shifts[name] for name in values))
            if op == "arange":
                self.counts_to[output] = node.args[1]
            elif op in MOVES and values and values[0] in self.counts_to:
                self.counts_to[output] = self.counts_to[values[0]]

    def is_of_inputs(self, size: Any) -> bool:
        return all(symbol in self.space.homes for symbol in self.space.expression(size).symbols)

    def note_use(self, node: Node) -> None:
        op, operands = family(node.op), operands_of(node)
        if check := node.range_check:
            self.addresses |= self.depends[check["index"].name]
            for number in self.holds[check["index"].name] if self.is_of_inputs(check["high"]) else ():
                self.limits[number].append((check["low"], check["high"]))
        elif op in ("_local_scalar_dense", "_assert_async") or not node.is_known:
            self.addresses.update(*(self.depends[name] for name in operands))
        elif op in ("amax", "exp"):
            (self.maximized if op == "amax" else self.exponentiated).update(self.shifts[operands[0]])
        elif op in ("eq", "ne") and isinstance(node.args[1], int):
            for number in self.holds[operands[0]]:
                self.compared_with[number].add(node.args[1])
        elif op in ORDERINGS and len(operands) == 2:
            for length, positions in (operands, operands[::-1]):
                if positions in self.counts_to and self.is_of_inputs(end := self.counts_to[positions]):
                    for number in self.holds[length]:
                        self.lengths[number].append((0, f"{self.space.expression(end).text} + 1"))


def domains_of(subject: Subject, space: SizeSpace, graph: Graph | None) -> list[Domain]:
    uses = Uses(graph, space) if graph is not None else None

    def domain_of(number: int, example: torch.Tensor) -> Domain:
        if subject.is_buffer(number) or example.is_complex():
            return Domain(Kind.OPAQUE)
        if example.is_floating_point():
            is_logits = uses is not None and number in uses.maximized & uses.exponentiated
            return Domain(Kind.OPAQUE if not has_gradient(example.dtype) else Kind.LOGITS if is_logits else Kind.REALS)
        if example.dtype == torch.bool:
            return Domain(Kind.MASK)
        return integer_domain(number, example.long().flatten(), space, uses)

    return [domain_of(number, example) for number, example in enumerate(subject.examples)]


def integer_domain(number: int, values: torch.Tensor, space: SizeSpace, uses: Uses | None) -> Domain:
    dims: dict[int, Expression] = {dim(space.example): dim for dim in map(space.dim, reversed(space.places()))}

    def ending_at(size: int, beyond: int) -> Any:
        """A fixed size stays a number, since it may yet get a symbol."""
        return f"{dims[size].text} + {beyond}" if dims[size].symbols else size + beyond

    is_rising = len(values) > 1 and values[0] == 0 and bool((values.diff() >= 0).all())
    has_limits = uses is not None and number in uses.limits
    is_address = uses is None or number in uses.addresses or number in uses.lengths
    if is_rising and not has_limits and is_address and int(values[-1]) in dims:
        return Domain(Kind.OFFSETS, [(0, ending_at(int(values[-1]), 0))])
    if uses is not None and (has_limits or number in uses.lengths):
        domain = Domain(Kind.INDICES, uses.limits.get(number) or uses.lengths[number])
        span = domain.span(space, space.example)
        outside = values[(values < span.start) | (values >= span.stop)].unique().tolist()
        domain.sentinels = sorted({*outside, *uses.compared_with[number]})
        return domain
    if len(values) == 0:
        return Domain(Kind.OPAQUE)
    lowest, highest = int(values.min()), int(values.max())
    if not is_address:
        return Domain(Kind.MASK if (lowest, highest) == (0, 1) else Kind.INTEGERS if highest > 1 else Kind.OPAQUE)
    # The graph doesn't say what they count, so it is taken to be the shortest dim that is long enough.
    size = min((size for size in dims if size >= highest), default=None)
    if size is None or lowest < 0:
        return Domain(Kind.OPAQUE)
    return Domain(Kind.INDICES, [(min(lowest, 1), ending_at(size, int(size == highest)))])
