"""Which inputs to try, so that the time goes where faults are likeliest.

A case takes the next card from each of several decks: sizes, values, layouts and so on. So a few cases try everything
once, and later ones try the combinations. The decks lie in lanes that each get a share of the time, since a thousand
small cases cost as much as one long one.
"""

import itertools
import math
import random
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch

from .. import _core
from .cases import OVERLAPPED, REUSED, TWICE, Inputs, Recipe
from .domains import Kind
from .layouts import HUGE, LAYOUTS, layouts_of
from .oracle import Oracle
from .sizes import Sizes
from .values import PHRASES, styles_of

T = TypeVar("T")

# What `skip` can name. "layouts" stands for all of those.
TRAITS = (*PHRASES, *LAYOUTS, "layouts", REUSED, OVERLAPPED, TWICE, "frozen arguments", "empty")
SMALL_SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 13, 15, 16, 17, 20, 24, 31, 32, 33)
# The exponents of long dims. One length shows every lower limit, so the longest comes first, and often.
LONG_BANDS = ((17, 17), (10, 12), (16, 17), (7, 9), (13, 15))
# These make a lost term or a narrow accumulator show in a long sum.
LONG_STYLES = ("positive", "round", "column means", "left padding", "left-padded masks")
# In elements: of one tensor, and of all the work of a case for each second of a run.
MOST_ELEMENTS = 1 << 23
WORK_PER_SECOND = {"several": 5e5, "long": 3e6, "bulk": 8e6}
# The share of the run's time that one case may be expected to take.
MOST_TIME = 0.15


def deck(cards: Sequence[T], rng: random.Random) -> Iterator[T]:
    """The cards in their order, and then shuffled again and again."""
    yield from cards
    while cards:
        yield from rng.sample(cards, len(cards))


@dataclass
class Lane:
    share: float
    recipes: Iterator[Recipe]
    # It waits until this share of the time has gone.
    start: float = 0
    spent: float = 0


class Plan:
    def __init__(self, inputs: Inputs, oracle: Oracle, skipped: Collection[str], seconds: float, seed: int) -> None:
        self.inputs, self.oracle, self.space = inputs, oracle, inputs.space
        self.skipped, self.seconds = skipped, seconds
        self.rng = random.Random(seed)
        self.symbols = [symbol for symbol, span in self.space.ranges.items() if len(span) > 1]
        operands = range(len(inputs.names))
        self.styles = {
            i: self.allowed(styles_of(inputs.domains[i], inputs.span(i, self.space.example))) for i in operands
        }
        self.layouts = {
            i: [] if "layouts" in skipped else self.allowed(layouts_of(inputs.models[i], i in oracle.written))
            for i in operands
            if not inputs.subject.is_weight(i)
        }
        self.histories = self.allowed([REUSED, OVERLAPPED, *([TWICE] if oracle.differentiated else [])])
        # Sizes, and the seconds that a case of them has taken.
        self.timings: list[tuple[Sizes, float]] = []

        # A compiler makes a kernel for each kind of shape, so cases at the example's sizes are the cheapest.
        self.lanes = [Lane(0.1, self.recipes(itertools.repeat(self.space.example), with_layouts=0.3))]
        if self.symbols:
            self.lanes += [
                Lane(0.25, self.recipes(self.small_sizes(), with_layouts=0.6)),
                Lane(0.27, self.recipes(self.several_long_sizes(), with_layouts=0.3)),
                Lane(0.28, self.recipes(self.one_long_size(), with_layouts=0.15, favoured=LONG_STYLES)),
                Lane(0.08, self.recipes(self.bulk_sizes(), with_layouts=0, favoured=LONG_STYLES), start=0.3),
            ]
        # Many kernels lack 64-bit offsets, and that should not hide a fault that more users would meet.
        self.lanes.append(Lane(0.02, self.with_huge_strides(), start=0.6))

    def allowed(self, traits: Sequence[str]) -> list[str]:
        return [trait for trait in traits if trait not in self.skipped]

    def next_lane(self, elapsed: float) -> Lane:
        started = [lane for lane in self.lanes if elapsed >= lane.start * self.seconds]
        return min(started, key=lambda lane: lane.spent / lane.share)

    def assignments(self, options: dict[int, list[str]], names: Sequence[str]) -> list[dict[int, str]]:
        """Each name on all the operands that it suits, and on each of them alone."""
        suited = {name: [operand for operand in options if name in options[operand]] for name in names}
        # The product of two such operands would overflow, or dwarf the constant that masks it.
        together = [
            dict.fromkeys(operands, name) for name, operands in suited.items() if len(operands) > 1 and name != "huge"
        ]
        alone = [[{operand: name} for name in options[operand] if name in names] for operand in options]
        return [card for cards in itertools.zip_longest(*alone[:1], together, *alone[1:]) for card in cards if card]

    def recipes(self, sizes: Iterator[Sizes], with_layouts: float, favoured: Sequence[str] = ()) -> Iterator[Recipe]:
        rng, kinds = self.rng, [domain.kind for domain in self.inputs.domains]
        reals = {i: styles for i, styles in self.styles.items() if kinds[i] in (Kind.REALS, Kind.LOGITS)}
        styles = deck(self.assignments(reals, list(PHRASES)), rng)
        favourites = deck([dict.fromkeys((i for i in reals if name in reals[i]), name) for name in favoured], rng)
        discrete = {i: deck([*names, ""], rng) for i, names in self.styles.items() if i not in reals}
        layouts = deck(self.assignments(self.layouts, [name for name in LAYOUTS if name != HUGE]), rng)
        histories = deck(self.histories, rng)
        # A small error shows only in the widest dtype, so that has half of the cases, and the first ones.
        widest, *narrower = sorted(self.inputs.dtypes, key=lambda dtype: torch.finfo(dtype).eps if dtype else 0)
        dtypes = itertools.chain(
            [widest] * 2 * len(self.symbols), deck([widest] * len(narrower) + narrower or [widest], rng)
        )
        for each in sizes:
            chosen: dict[int, str] = {}
            if rng.random() < 0.8:
                chosen |= next(favourites if favoured and rng.random() < 0.5 else styles, {})
            if rng.random() < 0.15:
                chosen = next(styles, {}) | chosen
            chosen |= {operand: style for operand, cards in discrete.items() if (style := next(cards))}
            yield Recipe(
                each,
                next(dtypes),
                chosen,
                next(layouts, {}) if rng.random() < with_layouts else {},
                self.frozen() if rng.random() < 0.1 else frozenset(),
                next(histories, "") if rng.random() < with_layouts / 2 else "",
                rng.getrandbits(48) + 1,
            )

    def frozen(self) -> frozenset[int]:
        """Some arguments that need no gradient, or some results that get none, but never all."""
        groups = [group for group in (self.oracle.differentiated, [*self.oracle.upstream.values()]) if len(group) > 1]
        if not groups or "frozen arguments" in self.skipped:
            return frozenset()
        group = self.rng.choice(groups)
        return frozenset(self.rng.sample(group, self.rng.randrange(1, len(group))))

    def with_huge_strides(self) -> Iterator[Recipe]:
        suited = [operand for operand, names in self.layouts.items() if HUGE in names]
        # The narrowest dtype takes the least memory.
        dtype = min(self.inputs.dtypes, key=lambda dtype: dtype.itemsize if dtype else 0)
        # With three rows, the stride still fits in 32 bits and the last offset doesn't.
        wanted = {symbol: max(size, 3) for symbol, size in self.space.example.items()}
        sizes = self.space.solve(wanted) or self.space.example
        for operand in suited:
            yield Recipe(sizes, dtype, layouts={operand: HUGE}, seed=self.rng.getrandbits(48) + 1)

    def near_power(self, low: int, high: int) -> int:
        return _core.draw_size(self.rng.getrandbits(48), low, high)

    def solved(self, wanted: dict[str, int], focus: Sequence[str]) -> Sizes | None:
        """Sizes that are equal in the example often stay so, as they would in use."""
        for first, second in itertools.combinations(sorted(self.symbols, key=lambda name: name not in focus), 2):
            if (
                self.space.example[first] == self.space.example[second]
                and second not in focus
                and self.rng.random() < 0.3
            ):
                wanted[second] = wanted[first] if wanted[first] < 1024 else wanted[second]
        return self.space.solve(self.space.example | wanted, keep=focus)

    def small_sizes(self) -> Iterator[Sizes]:
        rng = self.rng
        odd = rng.sample(range(3, 6 + 4 * len(self.symbols), 2), len(self.symbols))
        first = [dict(zip(self.symbols, odd, strict=True)), *({symbol: 1} for symbol in self.symbols)]
        empty = [
            {symbol: 0} for symbol in self.symbols if self.space.may_be_empty(symbol) and "empty" not in self.skipped
        ]
        for count in itertools.count():
            if count < len(first):
                wanted = first[count]
            elif empty and count % 40 == 20:
                wanted = dict(rng.choice(empty))
            else:
                wanted = {symbol: rng.choice(SMALL_SIZES) for symbol in self.symbols if rng.random() < 0.8}
            focus = [*wanted][:1] if len(wanted) == 1 else []
            yield self.fitted({**self.space.example, **wanted}, focus, WORK_PER_SECOND["several"] / 10)

    def filled(self, focus: dict[str, int], others: Callable[[str], int], lane: str) -> Sizes:
        wanted = {symbol: focus.get(symbol) or others(symbol) for symbol in self.symbols}
        return self.fitted(wanted, list(focus), WORK_PER_SECOND[lane])

    def several_long_sizes(self) -> Iterator[Sizes]:
        """Faults of tiling need several tiles each way."""
        pairs = list(itertools.combinations(self.symbols, 2))
        groups = [*pairs, *itertools.islice(itertools.combinations(self.symbols, 3), len(pairs))]
        for group in deck([*groups, *((symbol,) for symbol in self.symbols)], self.rng):
            low, high = (7, 8) if self.rng.random() < 0.6 else (5, 6) if len(group) > 2 else (5, 9)
            focus = {symbol: self.near_power(low, high) for symbol in group}
            yield self.filled(focus, lambda name: self.rng.choice((2, 3, 4, 5, self.space.example[name])), "several")

    def one_long_size(self) -> Iterator[Sizes]:
        for band, symbol in deck(list(itertools.product(LONG_BANDS, reversed(self.symbols))), self.rng):
            others = (2, 2, 3, 4) if band[0] > 12 else (1, 2, 3, 5, 8, 17)
            # A case that would take too long is cut down, and what it then takes may show that the whole one fits.
            focus, reached = {symbol: self.near_power(*band)}, 0
            for _ in range(3):
                sizes = self.filled(focus, lambda _, others=others: self.rng.choice(others), "long")  # type: ignore[misc]
                if sizes[symbol] > reached:
                    yield sizes
                if (reached := max(reached, sizes[symbol])) > focus[symbol] * 0.7:
                    break

    def bulk_sizes(self) -> Iterator[Sizes]:
        """A million elements and more, for the limits of a grid."""
        groups = [*itertools.combinations(reversed(self.symbols), 2), *((symbol,) for symbol in self.symbols)]
        for group in deck(groups, self.rng):
            exponent = 20 // len(group)
            focus = {symbol: 2**exponent + self.near_power(exponent - 3, exponent - 2) for symbol in group}
            yield self.filled(focus, lambda _: 2, "bulk")

    def fitted(self, wanted: dict[str, int], focus: Sequence[str], work_per_second: float) -> Sizes:
        """Halves sizes until the case is affordable: the others down to 2, and then those in focus."""
        limit = max(work_per_second * min(max(self.seconds, 5), 60), self.space.work(self.space.example))
        for _ in range(64):
            sizes = self.solved(dict(wanted), focus)
            if sizes is not None and self.is_affordable(sizes, limit):
                return sizes
            others = [symbol for symbol in wanted if symbol not in focus and wanted[symbol] > 2]
            largest = max(others or wanted, key=lambda symbol: wanted[symbol])
            if wanted[largest] <= 2:
                break
            wanted[largest] = wanted[largest] // 2 + 1
        return self.space.example

    def is_affordable(self, sizes: Sizes, work: float) -> bool:
        elements = max(MOST_ELEMENTS, self.space.largest_tensor(self.space.example))
        if self.space.work(sizes) > work or self.space.largest_tensor(sizes) > elements:
            return False
        return self.expected_seconds(sizes) <= max(
            MOST_TIME * self.seconds, 2 * self.expected_seconds(self.space.example)
        )

    def expected_seconds(self, sizes: Sizes) -> float:
        """An interpreter or a Python loop may be slow along any dim, but time grows at most in proportion to each."""
        return min(
            (
                seconds * math.prod(sizes[name] / max(size, 1) for name, size in known.items() if sizes[name] > size)
                for known, seconds in self.timings
            ),
            default=math.inf,
        )
