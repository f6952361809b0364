"""From a failing input to the smallest one, and to the traits without which the kernel passes."""

import itertools
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import torch

from .. import Tensor, _core
from .cases import AFTER, REUSED, Case, Recipe
from .comparison import Finding
from .memory import Poison, dtype_name
from .plan import SMALL_SIZES, TRAITS
from .search import Search
from .trials import CHECKS, Outcome, Status

# A smaller input gets new values, which may happen not to show the fault. So a cheap one gets more tries.
TRIES, LITTLE_WORK = 4, 3e5
# Larger inputs are not cut element by element.
MOST_ELEMENTS_CUT = 4096


@dataclass
class Cause:
    case: Case
    finding: Finding
    traits: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    # Whether the fault shows only if unset memory is poisoned or guarded.
    needs_guards: bool = False
    # False if there was no time to try the input without each of its traits.
    is_settled: bool = True

    @property
    def skip(self) -> list[str]:
        """What `skip` would have to name to leave this failure out."""
        recipe = self.case.recipe
        names = [self.finding.check, *recipe.layouts.values(), *recipe.styles.values(), recipe.history]
        names += ["frozen arguments"] * bool(recipe.frozen) + ["empty"] * (0 in recipe.sizes.values())
        return [name for name in dict.fromkeys(names) if name in (*CHECKS, *TRAITS)]


def has_repeats(indices: torch.Tensor) -> bool:
    return bool(len(indices.unique()) < indices.numel())


class Explainer:
    def __init__(self, search: Search, failure: Outcome, seconds: float) -> None:
        assert failure.finding is not None
        trials = search.trials
        self.trials, self.inputs, self.space = trials, trials.inputs, trials.inputs.space
        self.cause = Cause(failure.case, failure.finding)
        self.tried, self.styles = search.tried, search.plan.styles
        self.deadline = time.monotonic() + seconds
        self.keeps_state = False
        # Whether the traits are settled, and the operands whose indices had no repeats then.
        self.has_traits = False
        self.distinct: list[int] = []

    @property
    def recipe(self) -> Recipe:
        return self.cause.case.recipe

    def has_time(self) -> bool:
        return time.monotonic() < self.deadline and self.cause.finding.check != "crash"

    def is_same_fault(self, outcome: Outcome) -> bool:
        if outcome.finding is not None and outcome.finding.check == "crash":
            self.cause = Cause(outcome.case, outcome.finding)
            return False
        return outcome.finding is not None and outcome.finding.check == self.cause.finding.check

    def outcome_of(self, recipe: Recipe | None, tries: int = TRIES) -> Outcome | None:
        """A failure if any try gives one, else a pass if any does, else None."""
        passed = None
        for attempt in range(tries if recipe and self.space.work(recipe.sizes) < LITTLE_WORK else 1):
            if recipe is None or not self.has_time():
                break
            self.tried.append(replace(recipe, seed=recipe.seed + 2 * attempt))
            outcome = self.trials.run_recipe(self.tried[-1])
            if self.is_same_fault(outcome):
                return outcome
            if outcome.status is Status.RAISED:
                break
            passed = outcome if outcome.status is Status.PASSED else passed
        return passed

    def fails(self, recipe: Recipe | None) -> bool | None:
        outcome = self.outcome_of(recipe)
        return None if outcome is None else outcome.status is Status.FAILED

    def adopt(self, recipe: Recipe | None, tries: int = TRIES) -> bool:
        """Goes on from that recipe, if it fails too."""
        outcome = self.outcome_of(recipe, tries)
        if outcome is None or outcome.finding is None or (self.has_traits and self.has_another_cause(outcome.case)):
            return False
        self.cause.case, self.cause.finding = outcome.case, outcome.finding
        return True

    def has_another_cause(self, case: Case) -> bool:
        """A smaller input may fail for a reason of its own, which the traits would not describe."""
        if any(has_repeats(case.values[operand]) for operand in self.distinct):
            return True
        plain = Case(replace(case.recipe, layouts={}), case.values, case.other)
        return bool(case.recipe.layouts) and self.trials.run(plain).status is Status.FAILED

    def explain(self) -> Cause:
        # Each try at a large input takes long.
        if self.space.work(self.recipe.sizes) > LITTLE_WORK:
            self.shrink_sizes()
        if self.has_time() and not self.repeats() and self.trials.crash is None:
            return self.cause
        traits = self.necessary_traits()
        if traits is None:
            unusual = [symbol for symbol, size in self.recipe.sizes.items() if size > self.space.example[symbol]]
            traits = [
                f"{self.space.label(name)} is {self.space.shown(name, self.recipe.sizes[name]):,}" for name in unusual
            ]
            traits += [trait.phrase for trait in self.inputs.traits(self.recipe)]
            self.cause.is_settled = False
        self.cause.traits = traits
        self.shrink_elements()
        self.add_remarks()
        return self.cause

    def necessary_traits(self) -> list[str] | None:
        """It shrinks the input on the way. None if the time has not been enough."""
        self.drop_traits()
        self.keeps_state = self.depends_on_earlier_calls()
        # The traits are settled at the example's sizes if they can be. At the smallest sizes, chance has too much say.
        needs_sizes = not self.move_to_example_sizes()
        if needs_sizes:
            self.shrink_sizes()
            self.drop_traits()
            needs_sizes = not self.move_to_example_sizes()
        if not needs_sizes:
            self.drop_traits()
        traits = (self.size_traits() if needs_sizes else []) + self.other_traits()
        if (traits or needs_sizes) and not self.has_time():
            return None
        values, self.has_traits = self.cause.case.values, True
        self.distinct = [i for i, x in values.items() if self.inputs.domains[i].limits and not has_repeats(x)]
        if not needs_sizes:
            self.shrink_sizes()
        return traits

    def move_to_example_sizes(self) -> bool:
        """Few elements may be close or equal by chance, where more are only if their style makes them so."""
        usual = replace(self.recipe, sizes=self.space.example)
        if usual == self.recipe or self.adopt(usual):
            return True
        if max(self.recipe.sizes.values()) > max(SMALL_SIZES):
            return False
        styled = (
            replace(usual, styles={operand: style}) for operand, styles in self.styles.items() for style in styles
        )
        return any(self.adopt(recipe, tries=1) for recipe in styled)

    def repeats(self) -> bool:
        if any(self.is_same_fault(self.trials.run(self.cause.case)) for _ in range(2)):
            return True
        place = max(i for i, recipe in enumerate(self.tried) if recipe == self.recipe)
        earlier = self.tried[place - 1] if place else None
        if earlier is not None and self.adopt(
            replace(self.recipe, history=AFTER, earlier=replace(earlier, history="", earlier=None))
        ):
            return True
        if self.trials.crash is None:
            self.cause.remarks.append("The same input then passed, so the kernel has a race, or keeps state.")
        return False

    def drop_traits(self) -> None:
        for trait in self.inputs.traits(self.recipe):
            if not (self.keeps_state and trait.key[0] == "history"):
                self.adopt(trait.without(self.recipe))

    def depends_on_earlier_calls(self) -> bool:
        """A kernel that keeps something for each shape passes at sizes that it has never seen, but only once."""
        if self.recipe.history:
            return True
        if self.cause.finding.check != "values" or self.space.work(self.recipe.sizes) > LITTLE_WORK:
            return False
        for turn in range(6):
            seen = {symbol: {recipe.sizes[symbol] for recipe in self.tried} for symbol in self.recipe.sizes}
            unseen = {
                symbol: next(size for size in itertools.count(start + 1) if size not in seen[symbol])
                for symbol, start in self.recipe.sizes.items()
            }
            sizes = self.space.solve(unseen)
            if sizes is None or not self.has_time() or any(sizes == recipe.sizes for recipe in self.tried):
                return False
            self.tried.append(fresh := replace(self.recipe, sizes=sizes, seed=self.recipe.seed + 2 * turn))
            if self.trials.run_recipe(fresh).status is not Status.PASSED:
                return False
            if not self.is_same_fault(self.trials.run_recipe(replace(fresh, history=REUSED, seed=fresh.seed + 2))):
                return False
        return self.adopt(replace(self.recipe, history=REUSED))

    def adopt_size(self, symbol: str, size: int) -> bool:
        recipe = self.inputs.resized(self.recipe, symbol, size)
        is_smaller = recipe is not None and sum(recipe.sizes.values()) < sum(self.recipe.sizes.values())
        return is_smaller and self.adopt(recipe)

    def shrink_sizes(self) -> None:
        """The shortest first, which makes the cases for the others cheap."""
        for _ in range(2):
            before = self.recipe.sizes
            for symbol in sorted(before, key=before.__getitem__):
                self.shrink_size(symbol)
            if sum(size > 3 for size in self.recipe.sizes.values()) < 2:
                return

    def shrink_size(self, symbol: str) -> None:
        """It climbs through sizes that are ragged for every block, the cheap ones first, and then bisects."""
        if any(size < self.recipe.sizes[symbol] and self.adopt_size(symbol, size) for size in (1, 2, 3)):
            return
        passing = 3
        for power in range(2, 32, 2):
            if 2**power + 1 >= self.recipe.sizes[symbol] or self.adopt_size(symbol, 2**power + 1):
                break
            passing = 2**power + 1
        if (skipped := 2 * passing - 1) < self.recipe.sizes[symbol] and not self.adopt_size(symbol, skipped):
            passing = skipped
        size = self.recipe.sizes[symbol] - 1
        while passing < size < self.recipe.sizes[symbol] and self.has_time():
            passing = passing if self.adopt_size(symbol, size) else size
            size = (passing + self.recipe.sizes[symbol]) // 2

    def fails_at(self, symbol: str, size: int) -> bool | None:
        """None if that size cannot be tried."""
        if size == self.recipe.sizes[symbol]:
            return True
        recipe = self.inputs.resized(self.recipe, symbol, size)
        return self.fails(recipe) if recipe is not None and recipe.sizes[symbol] == size else None

    def size_traits(self) -> list[str]:
        traits, explained = [], set()
        for first, second in itertools.permutations(self.recipe.sizes, 2):
            sizes = self.recipe.sizes
            is_untied = self.space.example[first] == self.space.example[second] and sizes[first] > sizes[second]
            if is_untied and self.passes_when_equal(first, second):
                swapped = {**sizes, first: sizes[second], second: sizes[first]}
                is_ordered = self.space.solve(swapped) != swapped or not self.fails(replace(self.recipe, sizes=swapped))
                traits.append(f"{self.space.label(first)} {'>' if is_ordered else '!='} {self.space.label(second)}")
                explained |= {first, second}
        for symbol in self.recipe.sizes:
            if symbol not in explained and (condition := self.condition_on(symbol)):
                traits.append(f"{self.space.label(symbol)} {condition}")
        return traits

    def passes_when_equal(self, first: str, second: str) -> bool:
        return all(
            self.fails_at(moved, self.recipe.sizes[fixed]) is False
            for moved, fixed in ((first, second), (second, first))
        )

    def condition_on(self, symbol: str) -> str:
        size, usual = self.recipe.sizes[symbol], self.space.example[symbol]

        def passes_at(sizes: Iterable[int]) -> bool:
            return all(self.fails_at(symbol, each) is False for each in sizes)

        def shown(value: int) -> str:
            return f"{self.space.shown(symbol, value):,}"

        if size <= usual and self.fails_at(symbol, usual) is not False:
            return ""
        if size < 2 and passes_at([size + 1, size + 2]):
            return f"is {shown(size)}"
        power = 1 << size.bit_length()
        # Blocks and limits are round numbers. Any other size is only where these values have begun to show the fault.
        is_round = size < 18 or size % 8 < 2
        above = f"> {shown(size - 1)}" if is_round else f"is about {shown(size)} or more"
        if size > usual and (not is_round or self.fails_at(symbol, power) is not False):
            return above
        if size < usual and not any(self.fails_at(symbol, larger) for larger in (2 * usual + 1, 2 * usual + size)):
            return f"is small, such as {shown(size)}"
        for block in (2**exponent for exponent in range(1, 11)):
            first = -(-size // block) | 1
            if size % block and passes_at([first * block, (first + 2) * block]):
                ragged = f"is not a multiple of {shown(block)}"
                return f"{above} and {ragged}" if size > block else ragged
        return "is not a power of two" if size & (size - 1) and passes_at([power, 2 * power]) else f"is {shown(size)}"

    def other_traits(self) -> list[str]:
        traits = [trait.phrase for trait in self.inputs.traits(self.recipe) if trait.key[0] != "dtype"]
        if self.recipe.dtype != self.inputs.example.dtype:
            failing = [
                dtype
                for dtype in self.inputs.dtypes
                if dtype == self.recipe.dtype or self.fails(replace(self.recipe, dtype=dtype))
            ]
            traits.append(f"the dtype is {' or '.join(map(dtype_name, failing))}")
        return traits

    def shrink_elements(self) -> None:
        case = self.cause.case
        if case.other is not None or self.inputs.prepare is not None or not self.has_time():
            return
        if sum(x.numel() for x in case.values.values()) > MOST_ELEMENTS_CUT:
            return
        count = self.inputs.argument_count

        def still_fails(tensors: list[Tensor]) -> bool | None:
            if not self.has_time():
                return None
            sizes = self.space.sizes_of([tuple(x.shape) for x in tensors[:count]])  # type: ignore[arg-type]
            if sizes is None:
                return False
            values = {
                operand: torch.from_dlpack(x).clone().contiguous()
                for operand, x in zip(case.values, tensors, strict=True)
            }
            # The reference may take integers that the kernel cannot, such as offsets in no order.
            if not all(self.inputs.holds(operand, x, sizes) for operand, x in values.items()):
                return False
            outcome = self.trials.run(Case(replace(case.recipe, sizes=sizes), values))
            if not self.is_same_fault(outcome) or outcome.finding is None or not self.is_as_plain(outcome.finding):
                return False
            if self.has_another_cause(outcome.case):
                return False
            self.cause.case, self.cause.finding = outcome.case, outcome.finding
            return True

        _core.shrink_operands(list(case.values.values()), still_fails)

    def is_as_plain(self, finding: Finding) -> bool:
        """Rows of zeros and ones often give NaN for another reason, and small values bring an error near its bound."""
        old = self.cause.finding
        if old.actual is None or finding.actual is None:
            return True
        same_kind = finding.subject == old.subject and finding.actual.isfinite().all() == old.actual.isfinite().all()
        return bool(same_kind and finding.excess >= min(old.excess, 100))

    def add_remarks(self) -> None:
        case, finding, remarks = self.cause.case, self.cause.finding, self.cause.remarks
        self.cause.needs_guards = finding.check == "guards"
        if not self.cause.is_settled and finding.check != "crash":
            remarks.append("Shrinking ran out of time, so some of these traits may not matter.")
        if finding.check != "values" or finding.actual is None or self.space.work(self.recipe.sizes) > 10 * LITTLE_WORK:
            return

        def changes_with(poison: Poison) -> bool:
            other = self.trials.run(case, poison).finding
            if other is None or other.actual is None or finding.actual is None or other.subject != finding.subject:
                return True
            return not other.actual.nan_to_num().equal(finding.actual.nan_to_num())

        if not self.keeps_state and not changes_with(Poison()):
            if changes_with(Poison(unset_floats=0, unset_integers=0)):
                remarks.append("That comes from memory which the kernel allocates and leaves unset.")
                self.cause.needs_guards = True
            elif changes_with(Poison(around_read=0, around_written=0, around_results=0)):
                remarks.append("That comes from memory outside a tensor's elements.")
        is_float32 = any(x.dtype == torch.float32 for x in case.values.values())
        if is_float32 and not self.trials.uses_tf32 and self.trials.run(case, uses_tf32=True).status is Status.PASSED:
            remarks.append("TF32 in a product would explain that, and is the default of `tl.dot`. tf32=True allows it.")
