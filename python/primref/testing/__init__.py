"""Tests any kernel against a few lines of PyTorch. It needs PyTorch.

primref.testing.assert_matches(my_swiglu, lambda g, u: F.silu(g) * u, (gate, up), grad=True)
"""

import contextlib
import dataclasses
import faulthandler
import warnings
from collections.abc import Callable, Collection, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from . import report
from .cases import Inputs
from .custom_ops import overload_of, schema_finding
from .domains import domains_of
from .explanation import Cause, Explainer
from .memory import guarded
from .oracle import Oracle, Unsuitable
from .plan import TRAITS, Plan
from .report import Report
from .script import save_script
from .search import Search
from .sizes import Sizes, SizeSpace
from .subject import Subject, has_gradient
from .tracing import dim_specs, lowered_reference
from .trials import CHECKS, Trials

__all__ = ["Report", "assert_matches", "check", "check_custom_op", "guarded"]

# Shrinking gets as long as the search, but at least this, in seconds.
LEAST_SHRINKING = 10


def check(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    example: Any,
    grad: bool = False,
    dtypes: Sequence[torch.dtype] | None = None,
    dynamic_shapes: Any = None,
    seconds: float = 10,
    seed: int = 0,
    *,
    prepare: Callable[..., Any] | None = None,
    skip: Collection[str] = (),
    tf32: bool = False,
    failures: str | PathLike[str] = "primref-failures",
) -> Report:
    """Calls `kernel` on inputs that `reference` takes, for `seconds` or until it fails.

    `example` is a tuple of their arguments, on the device to test. Every dim varies unless `dynamic_shapes`, which is
    `torch.export`'s, says otherwise. `dtypes` replace the example's float dtype, and `grad` also compares gradients.
    `prepare` turns drawn arguments into ones that the kernel is meant for. `skip` names checks, values, layouts and
    calls to leave out, and `tf32` lets float32 products use TF32. A failure's script goes into the folder `failures`.
    """
    skip = {skip} if isinstance(skip, str) else set(skip)
    dtypes = [dtypes] if isinstance(dtypes, torch.dtype) else dtypes
    _check_options(dtypes, seconds, skip)
    subject = Subject(kernel, reference, example)
    with contextlib.suppress(AttributeError, OSError, RuntimeError, ValueError):  # A notebook has no standard error.
        if not faulthandler.is_enabled():
            faulthandler.enable()
    with torch.inference_mode(False), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        notes: list[str] = []
        oracle = _study(subject, grad, dtypes, dynamic_shapes, prepare, notes)
        trials = Trials(oracle.inputs, oracle, skip, tf32)
        search = Search(trials, Plan(oracle.inputs, oracle, skip, seconds, seed))
        cause = _first_cause(search, max(seconds, LEAST_SHRINKING))
    if subject.device.type == "cuda" and trials.crash is None:
        torch.cuda.empty_cache()  # It would keep the gigabytes of a case with huge strides from other processes.
    if oracle.untracked:
        notes.append(
            f"primref has no bounds for {report.listed(sorted(oracle.untracked))}, so eager's own errors stood in."
        )
    if not oracle.has_float64:
        notes.append("The reference does not run in float64, so its own results stood in.")
    return _report(search, cause, notes, Path(failures), seed)


def assert_matches(
    kernel: Callable[..., Any], reference: Callable[..., Any], example: Any, *args: Any, **options: Any
) -> Report:
    """As `check`, but a failure raises AssertionError with the report's text."""
    __tracebackhide__ = True
    outcome = check(kernel, reference, example, *args, **options)
    if not outcome.ok:
        raise AssertionError(outcome.text)
    return outcome


def check_custom_op(op: Any, reference: Callable[..., Any], example: Any, *args: Any, **options: Any) -> Report:
    """As `check`, for a `torch.library` op or its name. It also holds the op to its schema and its fake kernel."""
    return check(overload_of(op), reference, example, *args, **options)


def _check_options(dtypes: Sequence[torch.dtype] | None, seconds: float, skip: set[str]) -> None:
    if dtypes is not None and not (
        dtypes
        and all(isinstance(each, torch.dtype) and each.is_floating_point and has_gradient(each) for each in dtypes)
    ):
        raise ValueError(f"dtypes must be some of float16, bfloat16, float32 and float64, and are {dtypes!r}")
    if not 0 <= seconds < float("inf"):
        raise ValueError(f"seconds must be a time, and is {seconds!r}")
    if unknown := sorted(skip - {*CHECKS, *TRAITS}):
        raise ValueError(f"skip has {unknown}, and takes {[*CHECKS, *TRAITS]}")


def _study(
    subject: Subject,
    grad: bool,
    dtypes: Sequence[torch.dtype] | None,
    dynamic_shapes: Any,
    prepare: Callable[..., Any] | None,
    notes: list[str],
) -> Oracle:
    """Learns from the reference which inputs there are."""
    specs = dim_specs(subject, dynamic_shapes)
    try:
        graph = lowered_reference(subject, specs)
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        if "Constraints violated" in reason:
            raise ValueError(f"dynamic_shapes does not suit the reference: {error}") from error
        notes.append(f"Dims of equal size were taken to be tied, since the reference was not exported: {reason[:200]}")
        graph = None
    space = SizeSpace(subject, specs, graph)
    inputs = Inputs(subject, space, domains_of(subject, space, graph), dtypes, prepare)
    oracle = Oracle(inputs, grad)

    def accepts(sizes: Sizes) -> bool:
        try:
            return bool(oracle.eager(inputs.case(dataclasses.replace(inputs.example, sizes=sizes, seed=1))))
        except Unsuitable:
            return False

    space.free_fixed_dims(accepts)
    # An index may range over a dim that has just got its symbol.
    inputs.domains[: inputs.argument_count] = domains_of(subject, space, graph)
    return oracle


def _first_cause(search: Search, seconds_to_shrink: float) -> Cause | None:
    trials = search.trials
    if trials.checks_fake_kernel and (finding := schema_finding(trials.subject, trials.oracle.written)):
        return Cause(trials.inputs.case(trials.inputs.example), finding)
    failure = search.first_failure()
    if failure is None or failure.finding is None:
        return None
    if failure.finding.check == "raises":
        return Cause(failure.case, failure.finding)
    return Explainer(search, failure, seconds_to_shrink).explain()


def _report(search: Search, cause: Cause | None, notes: list[str], folder: Path, seed: int) -> Report:
    subject, passed = search.trials.subject, len(search.passed)
    if cause is not None:
        path, command = save_script(search.trials, cause, folder)
        text = report.failure_text(search.trials, cause, command, notes)
        arguments = subject.arguments(list(cause.case.values.values()))
        return Report(False, text, passed, cause.finding.check, cause.traits, arguments, path, cause.skip)
    run = f"{search.elapsed:.0f} s on {subject.device}, seed {seed}"
    title = (
        f"matches its reference on {report.counted(passed, 'input')}" if passed else "could not be judged on any input"
    )
    return Report(passed > 0, f"{subject.name} {title} ({run})\n{report.coverage_text(search, notes)}", passed)
