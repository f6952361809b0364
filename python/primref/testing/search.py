"""Runs the plan until the time is up or a case fails, and works around the inputs that the kernel refuses."""

import functools
import math
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from .cases import REUSED, Recipe, Trait
from .comparison import Finding
from .plan import Plan
from .trials import Outcome, Status, Trials

# A recipe loses at most so many traits to suit the kernel.
MOST_REMEDIES = 8
# Of the time of a run, for the bounds of a case that is probably right.
SHARE_FOR_BOUNDS = 0.04
# A case that takes longer than these give may have been compiling, and is timed again. In seconds.
SUSPECT_TIME, SECONDS_PER_ELEMENT = 0.05, 5e-8
# If so many in a row are no quicker the second time, the kernel is simply slow.
MOST_SLOW_REPEATS = 3


class Found(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


@dataclass
class Refusal:
    """The inputs on which the kernel, or the reference, has raised for one reason."""

    status: Status
    message: str
    count: int = 0
    # The traits whose removal has ended it, with their phrases.
    culprits: dict[tuple[Any, ...], str] = field(default_factory=dict)


class Search:
    def __init__(self, trials: Trials, plan: Plan) -> None:
        self.trials, self.plan, self.inputs, self.space = trials, plan, trials.inputs, trials.inputs.space
        self.tried: list[Recipe] = []
        self.passed: list[Recipe] = []
        self.counts: Counter[Status] = Counter()
        self.refusals: dict[str, Refusal] = {}
        self.slow_repeats = 0
        self.start = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.start

    def first_failure(self) -> Outcome | None:
        try:
            self.try_example()
            self.follow_plan()
        except Found as found:
            self.trials.time_for_bounds = math.inf
            return found.outcome
        return None

    def try_example(self) -> None:
        example = self.inputs.example
        outcome = self.run(example)
        if outcome.status is Status.UNSUITABLE:
            raise ValueError(f"the reference has no answer for the example: {outcome.message}")
        if outcome.status is Status.RAISED:
            raise Found(replace(outcome, finding=Finding("raises", "it raises on the example", outcome.message)))
        # The first call may have compiled the kernel, which is not part of the time given.
        self.start = time.monotonic()
        if REUSED in self.plan.histories:
            self.attempt(replace(example, history=REUSED, seed=1))
        for dtype in self.inputs.dtypes:
            self.attempt(replace(example, dtype=dtype, seed=3))

    def follow_plan(self) -> None:
        self.trials.time_for_bounds = SHARE_FOR_BOUNDS * self.plan.seconds
        while (before := self.elapsed) < self.plan.seconds:
            lane = self.plan.next_lane(before)
            recipe = next(lane.recipes, None)
            if recipe is None:
                self.plan.lanes.remove(lane)
            else:
                self.attempt(recipe)
                lane.spent += self.elapsed - before

    def run(self, recipe: Recipe) -> Outcome:
        outcome = self.trials.run_recipe(recipe)
        self.tried.append(recipe)
        self.counts[outcome.status] += 1
        if outcome.status is Status.FAILED:
            raise Found(outcome)
        if outcome.status in (Status.RAISED, Status.UNSUITABLE):
            self.refusals.setdefault(outcome.pattern, Refusal(outcome.status, outcome.message)).count += 1
            return outcome
        if outcome.status is Status.PASSED:
            self.passed.append(recipe)
        self.note_time(outcome)
        return outcome

    def note_time(self, outcome: Outcome) -> None:
        """A compiler's time would pass for that of a slow kernel, and keep the plan from the long sizes."""
        sizes, seconds = outcome.case.recipe.sizes, self.trials.seconds
        is_suspect = seconds > SUSPECT_TIME + self.space.work(sizes) * SECONDS_PER_ELEMENT
        if is_suspect and self.slow_repeats < MOST_SLOW_REPEATS:
            again = self.trials.run(outcome.case)
            if again.status is Status.FAILED:
                raise Found(again)
            self.slow_repeats = 0 if self.trials.seconds < seconds / 2 else self.slow_repeats + 1
            seconds = min(seconds, self.trials.seconds)
        if seconds < self.plan.expected_seconds(sizes) / 1.5:
            self.plan.timings.append((sizes, seconds))

    def attempt(self, recipe: Recipe) -> None:
        """A kernel that refuses one trait is still tested on the recipe's others."""
        for _ in range(MOST_REMEDIES):
            outcome = self.run(recipe)
            if outcome.status not in (Status.RAISED, Status.UNSUITABLE) or self.elapsed > self.plan.seconds:
                return
            refusal = self.refusals[outcome.pattern]
            traits = self.inputs.traits(recipe) + self.size_traits(recipe)
            known = (trait for trait in traits if trait.key in refusal.culprits)
            culprit = next(known, None) or self.find_culprit(recipe, traits, outcome.pattern)
            eased = culprit.without(recipe) if culprit is not None else None
            if culprit is None or eased is None:
                return
            refusal.culprits.setdefault(culprit.key, culprit.phrase)
            recipe = eased

    def find_culprit(self, recipe: Recipe, traits: list[Trait], pattern: str) -> Trait | None:
        """Takes one trait after another away, until the refusal ends."""
        for trait in traits:
            plainer = trait.without(recipe)
            if plainer is None or self.elapsed > self.plan.seconds:
                continue
            if self.run(recipe := plainer).pattern != pattern:
                return trait
        return None

    def size_traits(self, recipe: Recipe) -> list[Trait]:
        """Many kernels take only powers of two, so those are tried before the example's sizes."""
        rounded, usual = [], []
        for symbol, size in recipe.sizes.items():
            phrase = f"{self.space.label(symbol)} is {self.space.shown(symbol, size):,}"
            example = self.space.example[symbol]
            if size & (size - 1) and size != example:
                power = max(1 << size.bit_length() - 1, 16)
                rounded.append(
                    Trait(("ragged", symbol), phrase, functools.partial(self.inputs.resized, symbol=symbol, size=power))
                )
            if size != example:
                key = ("long" if size > example else "short", symbol)
                usual.append(Trait(key, phrase, functools.partial(self.inputs.resized, symbol=symbol, size=example)))
        return rounded + usual
