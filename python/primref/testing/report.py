"""What a run says: the cause of a failure, or what a pass has covered."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from .cases import Inputs
from .explanation import Cause
from .layouts import LAYOUTS
from .memory import dtype_name
from .search import Search
from .trials import Status, Trials
from .values import PHRASES

# Larger tensors are shown without their elements.
MOST_SHOWN = 12
WIDTH = 120


@dataclass(frozen=True)
class Report:
    """It is true if the kernel has passed, and prints as its `text`."""

    ok: bool
    text: str
    # How many inputs have passed.
    passed: int = 0
    # Of a failure: the check that failed, the traits that it needs, its smallest arguments on the host, and its script.
    check: str = ""
    traits: list[str] = field(default_factory=list)
    inputs: tuple[Any, ...] = ()
    script: Path | None = None
    # What the option `skip` would have to name to look past the failure. It is empty if that cannot be done.
    skip: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self.text


def listed(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def headline(inputs: Inputs, cause: Cause) -> str:
    condition = f", {'only ' * cause.is_settled}when {listed(cause.traits)}" if cause.traits else ""
    return f"{inputs.subject.name} fails: {cause.finding.headline}{condition}"


def elements(values: torch.Tensor) -> str:
    def text(item: Any) -> str:
        return (
            f"[{', '.join(map(text, item))}]"
            if isinstance(item, list)
            else f"{item:.6g}"
            if isinstance(item, float)
            else str(item)
        )

    return f" = {text(values.tolist())}" if 0 < values.numel() <= MOST_SHOWN else ""


def failure_text(trials: Trials, cause: Cause, script: str, notes: list[str]) -> str:
    case = cause.case
    lines = [cause.finding.detail, *cause.remarks] if cause.finding.detail else [*cause.remarks]
    lines += ["", *(trials.describe(case, operand) + elements(values) for operand, values in case.values.items())]
    notes = [f"If the kernel is not meant for this, skip={cause.skip} leaves it out."] * bool(cause.skip) + notes
    lines += ["", script, *(["", *notes] if notes else [])]
    return f"{headline(trials.inputs, cause)}\n{textwrap.indent(chr(10).join(lines), '    ')}"


def row(title: str, items: Iterable[str], separator: str = ", ") -> list[str]:
    text = separator.join(items)
    return textwrap.wrap(
        text, WIDTH, initial_indent=f"    {title:<13}", subsequent_indent=" " * 17, break_on_hyphens=False
    )


def coverage_text(search: Search, notes: list[str]) -> str:
    inputs, plan, passed, trials = search.inputs, search.plan, search.passed, search.trials
    space, oracle = inputs.space, trials.oracle
    sizes = []
    for symbol in sorted(space.ranges, key=space.homes.__getitem__) if passed else ():
        least, most = (space.shown(symbol, pick(recipe.sizes[symbol] for recipe in passed)) for pick in (min, max))
        sizes.append(f"{space.label(symbol)} " + (f"from {least:,} to {most:,}" if least < most else f"only {most:,}"))
    fixed = [
        f"{inputs.names[operand]}.shape[{dim}]"
        for operand, dim in space.places()
        if not space.dims[operand][dim].symbols and not inputs.subject.is_weight(operand)
    ]
    kinds: dict[str, tuple[list[str], set[str]]] = {
        "Dtypes": (
            [dtype_name(dtype) for dtype in inputs.dtypes if dtype],
            {dtype_name(recipe.dtype) for recipe in passed},
        ),
        "Values": (
            [name for name in PHRASES if any(name in names for names in plan.styles.values())],
            {name for recipe in passed for name in recipe.styles.values()},
        ),
        "Layouts": (
            [name for name in LAYOUTS if any(name in names for names in plan.layouts.values())],
            {name for recipe in passed for name in recipe.layouts.values()},
        ),
        "Calls": (plan.histories, {recipe.history for recipe in passed}),
    }
    checked = [
        "values",
        *(
            [f"the gradients of {listed(inputs.names[i] for i in oracle.differentiated)}"]
            if oracle.differentiated
            else []
        ),
    ]
    checks = {"dtype": "dtypes", "inputs": "unchanged inputs", "guards": "guard bytes"}
    checked += [phrase for check, phrase in checks.items() if check not in trials.skipped]
    checked += ["unset memory"] * trials.can_guard_allocations + [
        "its schema and fake kernel"
    ] * trials.checks_fake_kernel

    lines = row("Checked", checked, "; ") + row("Sizes", sizes, "; ") + row("Fixed", fixed)
    for title, (planned, reached) in kinds.items():
        lines += row(title, (name for name in planned if name in reached))
    lines += row(
        "Not reached", (name for planned, reached in kinds.values() for name in planned if name not in reached)
    )
    if count := search.counts[Status.INCONCLUSIVE]:
        lines += row("Inconclusive", [f"{counted(count, 'more input')}, on which rounding allows almost any result"])
    for refusal in search.refusals.values():
        if refusal.status is Status.RAISED:
            culprits = list(dict.fromkeys(refusal.culprits.values()))
            when = f", as when {' or '.join(culprits[:3])}" if culprits else ""
            lines += row("It raised", [f"on {counted(refusal.count, 'input')}{when}: {refusal.message[:200]}"])
    return "\n".join(lines + [line for note in notes for line in row("Note", [note])])
