"""The shapes that the reference takes: which sizes are tied, what else they must satisfy, and what they cost."""

import itertools
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from .. import Graph, Tensor
from .subject import Subject
from .tracing import DimSpecs

# A value for each symbol.
Sizes = Mapping[str, int]
Shapes = list[tuple[int, ...]]

FUNCTIONS = vars(math) | {"where": lambda condition, yes, no: yes if condition else no, "__builtins__": {}}
FUNCTIONS |= {function.__name__: function for function in (min, max, abs, int, float, round)}
NO_LIMIT = 2**31 - 1
VIEWS = {"view", "permute", "expand", "slice", "select", "diagonal", "as_strided"}
# A term of a product takes this share of the time of an element of any other op.
TERM_COST = 0.2


def family(op: str) -> str:
    return op.split(".")[1]


class Expression:
    """primref writes a size in Python's syntax."""

    def __init__(self, size: Any, aliases: Mapping[str, str] | None = None) -> None:
        self.text = re.sub(r"[a-z_]\w*", lambda name: (aliases or {}).get(name[0], name[0]), str(size))
        self.code = compile(self.text, "<size>", "eval")
        self.symbols = [name for name in self.code.co_names if name not in FUNCTIONS]

    def __call__(self, sizes: Sizes) -> int:
        try:
            return int(eval(self.code, FUNCTIONS, sizes))
        except (ArithmeticError, ValueError):
            return 0


class SizeSpace:
    def __init__(self, subject: Subject, specs: DimSpecs, graph: Graph | None) -> None:
        self.subject, self.specs = subject, specs
        self.aliases: dict[str, str] = {}
        self.conditions: list[Expression] = []
        # The elements of each tensor that the reference computes, and the terms of each product.
        self.tensors: list[Expression] = []
        self.terms: list[Expression] = []
        # The symbols that the graph lacks, by their sizes in the example.
        self.guessed: dict[int, str] = {}
        shapes: list[Any] = [x.shape for x in subject.examples]
        if graph is not None:
            shapes = [each.value.shape for each in graph.inputs if each.role == "input"]
            self.unite_equal_symbols(graph)
        self.dims = [[self.expression(size) for size in shape] for shape in shapes]
        # The dim after which each symbol is named.
        self.homes: dict[str, tuple[int, int]] = {}
        for place in sorted(self.places(), key=lambda place: not self.dim(place).text.isidentifier()):
            for symbol in self.dim(place).symbols:
                self.homes.setdefault(symbol, place)
        self.ranges = {symbol: self.range_of(symbol, graph) for symbol in self.homes}
        if graph is not None:
            self.read_nodes(graph)
        self.example: dict[str, int] = self.symbols_in([tuple(x.shape) for x in subject.examples])

    def places(self) -> list[tuple[int, int]]:
        return [(operand, dim) for operand, shape in enumerate(self.dims) for dim in range(len(shape))]

    def dim(self, place: tuple[int, int]) -> Expression:
        return self.dims[place[0]][place[1]]

    def expression(self, size: Any) -> Expression:
        return Expression(self.guessed.get(size, size) if isinstance(size, int) and size > 1 else size, self.aliases)

    def unite_equal_symbols(self, graph: Graph) -> None:
        for node in graph.nodes:
            sides = str(node.args[0]).split(" == ") if family(node.op) == "_assert_scalar" else []
            if len(sides) == 2 and all(side in graph.symbols and side.startswith("s") for side in sides):
                old, new = (self.aliases.get(side, side) for side in sides)
                self.aliases = {key: new if value == old else value for key, value in self.aliases.items()}
                self.aliases[old] = new

    def range_of(self, symbol: str, graph: Graph | None) -> range:
        symbols = graph.symbols.items() if graph is not None else ()
        bounds = [bound for name, bound in symbols if self.aliases.get(name, name) == symbol]
        # An export forgets a lower bound of 1 or 2.
        for operand, dim in self.places():
            if self.dims[operand][dim].text == symbol:
                bounds.append((getattr(self.specs[operand][dim], "min", None), None))
        low = max((low for low, _ in bounds if low is not None), default=0)
        return range(low, min([high for _, high in bounds if high is not None] + [NO_LIMIT]) + 1)

    def read_nodes(self, graph: Graph) -> None:
        def note(into: list[Expression], *factors: Any) -> None:
            expression = self.expression(" * ".join(f"({factor})" for factor in factors) or "1")
            if all(symbol in self.homes for symbol in expression.symbols):
                into.append(expression)

        for node in graph.nodes:
            op = family(node.op)
            if op == "_assert_scalar":
                note(self.conditions, node.args[0])
            for output in node.outputs:
                if isinstance(output, Tensor) and op not in VIEWS:
                    note(self.tensors, *output.shape)
            if op in ("mm", "bmm"):
                note(self.terms, *node.outputs[0].shape, node.args[0].shape[-1])
            elif op == "convolution":
                note(self.terms, *node.outputs[0].shape, *node.args[1].shape[1:])

    def free_fixed_dims(self, accepts: Callable[[Sizes], bool]) -> None:
        """An export fixes a size that a Python loop runs over, and a size of 1, though the reference takes others. So
        fixed dims of one size get a symbol, if the reference `accepts` that they change together."""
        groups: dict[int, list[tuple[int, int]]] = {}
        for operand, dim in self.places():
            example = self.subject.examples[operand]
            # A 1 is there to broadcast, or is what the kernel was written for, unless it is a batch's.
            is_meant = example.shape[dim] < 2 and (dim > 0 or example.numel() < 2)
            if self.specs[operand][dim] is not None and not self.dims[operand][dim].symbols and not is_meant:
                groups.setdefault(example.shape[dim], []).append((operand, dim))
        for size, places in groups.items():
            symbol = self.guessed[size] = f"fixed{size}"
            # Of a tensor that the loop only indexes, the export says that it is at least that long.
            followers = [
                name
                for name, value in self.example.items()
                if value == size > 1
                and (self.solve(self.example | {name: size - 1}, [name]) or self.example)[name] >= size
            ]
            dims = [list(shape) for shape in self.dims]
            for operand, dim in self.places():
                text = symbol if (operand, dim) in places else self.dims[operand][dim].text
                self.dims[operand][dim] = Expression(text, dict.fromkeys(followers, symbol))
            if accepts(self.example | {symbol: 2 * size if size > 1 else 7}):
                spec = self.specs[places[0][0]][places[0][1]]
                low, high = getattr(spec, "min", None) or 1, getattr(spec, "max", None) or NO_LIMIT
                self.example[symbol], self.homes[symbol] = size, places[0]
                self.ranges[symbol] = range(low, int(min(high, NO_LIMIT)) + 1)
                self.replace_symbols(followers, symbol)
            else:
                del self.guessed[size]
                self.dims = dims

    def replace_symbols(self, old: list[str], new: str) -> None:
        self.aliases = {name: new if alias in old else alias for name, alias in self.aliases.items()}
        self.aliases |= dict.fromkeys(old, new)
        self.conditions = [each for each in self.conditions if not set(old) & set(each.symbols)]
        self.tensors, self.terms = ([self.expression(x.text) for x in counts] for counts in (self.tensors, self.terms))
        for symbol in old:
            del self.example[symbol], self.homes[symbol], self.ranges[symbol]

    def shapes(self, sizes: Sizes) -> Shapes:
        return [tuple(dim(sizes) for dim in shape) for shape in self.dims]

    def symbols_in(self, shapes: Shapes) -> dict[str, int]:
        """A derived dim is linear in its symbol."""
        sizes = dict.fromkeys(self.homes, 0)
        for symbol, (operand, dim) in self.homes.items():
            at_0, at_1 = (self.dims[operand][dim]({**sizes, symbol: value}) for value in (0, 1))
            sizes[symbol] = (shapes[operand][dim] - at_0) // (at_1 - at_0 or 1)
        return sizes

    def sizes_of(self, shapes: Shapes) -> Sizes | None:
        sizes = self.symbols_in(shapes)
        return sizes if self.shapes(sizes) == shapes and self.solve(sizes) == sizes else None

    def label(self, symbol: str) -> str:
        """The name of the caller's `Dim`, or else such as "x.shape[1]"."""
        operand, dim = self.homes[symbol]
        own = getattr(self.specs[operand][dim], "__name__", "")
        return own if own.isidentifier() else f"{self.subject.names[operand]}.shape[{dim}]"

    def shown(self, symbol: str, value: int) -> int:
        """The size of the dim that `label` names."""
        return self.dim(self.homes[symbol])(self.example | {symbol: value})

    def may_be_empty(self, symbol: str) -> bool:
        """Only a batch or a list of indices, since few references have a meaning for other empty dims."""
        dims = [(operand, dim) for operand, dim in self.places() if self.dims[operand][dim].text == symbol]
        is_batch = any(dim == 0 and (i == 0 or not self.subject.examples[i].is_floating_point()) for i, dim in dims)
        return is_batch and 0 in self.ranges[symbol]

    def growth(self, sizes: Sizes) -> float:
        """By how much the symbols that the graph lacks multiply its work."""
        return math.prod(max(sizes[symbol] / size, 1) for size, symbol in self.guessed.items())

    def largest_tensor(self, sizes: Sizes) -> float:
        computed = max((count(sizes) for count in self.tensors), default=0) * self.growth(sizes)
        return max(computed, *map(math.prod, self.shapes(sizes)))

    def work(self, sizes: Sizes) -> float:
        """In elements."""
        computed = sum(count(sizes) for count in self.tensors) + TERM_COST * sum(count(sizes) for count in self.terms)
        return computed * self.growth(sizes) + 8 * sum(map(math.prod, self.shapes(sizes)))

    def solve(self, wanted: Sizes, keep: Collection[str] = ()) -> dict[str, int] | None:
        """Sizes near the wanted ones that satisfy every condition. The symbols to `keep` are the last to change."""
        sizes = {name: min(max(wanted[name], span.start), span.stop - 1) for name, span in self.ranges.items()}
        settled = set(keep)
        for _ in range(2 * len(self.conditions) + 1):
            broken = next((condition for condition in self.conditions if not condition(sizes)), None)
            if broken is None:
                return sizes
            repairs = [
                (sum(not holds(repaired) for holds in self.conditions), symbol, repaired)
                for symbol in broken.symbols
                for repaired in itertools.islice(self.repairs(broken, symbol, sizes), 3)
            ]
            if not repairs:
                return None
            _, symbol, sizes = min(repairs, key=lambda repair: (repair[1] in keep, repair[1] in settled, repair[0]))
            settled.add(symbol)
        return None

    def repairs(self, condition: Expression, symbol: str, sizes: Sizes) -> Iterator[dict[str, int]]:
        """Those that change one symbol, the smallest changes first."""
        old = max(sizes[symbol], 1)
        others: Sequence[int] = [sizes[name] for name in condition.symbols if name != symbol and sizes[name] > 0]
        units = [*others, max(self.example[symbol], 1), *(2**power for power in range(4, 11))]
        candidates = {*range(old - 8, old + 9), *units, math.prod(others), sum(others)}
        candidates.update(other + step for other in others for step in (-1, 1))
        candidates.update(-(-old // unit) * unit for unit in units)
        for a, b in itertools.permutations([*others, 2, 3, 4, 8], 2):
            candidates.update((a * b, a // b, a - b))
        allowed = [value for value in candidates if value > 0 and value in self.ranges[symbol]]
        for value in sorted(allowed, key=lambda value: (abs(math.log(value / old)), value)):
            if condition(repaired := {**sizes, symbol: value}):
                yield repaired
