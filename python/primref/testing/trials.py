"""One case: the kernel runs between guards, and all that it has done is judged."""

import contextlib
import enum
import functools
import math
import time
import traceback
from collections.abc import Callable, Collection
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import torch

from .. import _core
from .cases import AFTER, OVERLAPPED, REUSED, TWICE, Case, Inputs, Recipe
from .comparison import Comparison, Finding
from .custom_ops import fake_kernel_finding, is_custom_op
from .memory import Argument, GuardedAllocations, NoRoom, Poison, described
from .oracle import Oracle, Results, Unsuitable, gradients_of
from .subject import tensors_in

# Those that `skip` can name.
CHECKS = ("dtype", "inputs", "guards", "fake kernel")
# For each element of work.
SECONDS_TO_BOUND = 2e-7
USUAL_POISON = Poison()


class Status(enum.Enum):
    PASSED = enum.auto()
    # Zeros would have passed too.
    INCONCLUSIVE = enum.auto()
    FAILED = enum.auto()
    RAISED = enum.auto()
    # The kernel was not called.
    UNSUITABLE = enum.auto()


@dataclass
class Outcome:
    case: Case
    status: Status
    finding: Finding | None = None
    # Of an exception: its message, and what is the same whenever it is raised for the same reason.
    message: str = ""
    pattern: str = ""


def call_through(function: Callable[[], Any]) -> Any:
    return function()


def call_under_name(name: str, function: Callable[[], Any]) -> Any:
    """If the process crashes, `faulthandler` prints the name of each frame. So that says what the input was."""
    return FunctionType(call_through.__code__.replace(co_name=name), {})(function)


class Call:
    """The kernel's arguments in guarded memory, and its passes over them."""

    def __init__(self, trials: "Trials", case: Case, poison: Poison) -> None:
        self.oracle, self.case, self.inputs = trials.oracle, case, trials.inputs
        devices = self.inputs.subject.devices
        self.memory = {
            operand: Argument(
                values,
                self.inputs.placement(case, operand),
                devices[operand] if operand < len(devices) else self.inputs.subject.device,
                operand in self.oracle.written,
                poison,
            )
            for operand, values in case.values.items()
        }

    def refill(self, case: Case) -> None:
        for operand, argument in self.memory.items():
            argument.fill(case.values[operand])

    def forward(self) -> None:
        self.arguments = [self.memory[operand].tensor for operand in range(self.inputs.argument_count)]
        self.leaves = []
        for operand in self.oracle.leaves(self.case):
            if operand in self.oracle.written:  # A leaf cannot be written.
                self.leaves.append(self.arguments[operand].clone().requires_grad_())
                self.arguments[operand] = self.arguments[operand].detach().copy_(self.leaves[-1])
            else:
                self.leaves.append(self.arguments[operand].requires_grad_())
        self.results = tensors_in(self.inputs.subject.call_kernel(self.arguments))

    def backward(self) -> None:
        pairs = [(self.results[i], self.memory[operand].tensor) for i, operand in self.oracle.seeded(self.case).items()]
        # A result of the wrong shape is reported as that.
        pairs = [(result, upstream) for result, upstream in pairs if result.shape == upstream.shape]
        self.gradients = gradients_of([result for result, _ in pairs], [x for _, x in pairs], self.leaves)

    def has_every_result(self) -> bool:
        return len(self.results) == len(self.oracle.result_names)

    def both_passes(self) -> None:
        self.forward()
        if self.has_every_result():
            self.backward()

    def results_on_host(self) -> Results:
        named = self.oracle.named(self.case, self.results, self.arguments, self.gradients)
        return {name: x.detach().to_dense().cpu().resolve_conj() for name, x in named.items()}


class Trials:
    def __init__(self, inputs: Inputs, oracle: Oracle, skipped: Collection[str], uses_tf32: bool) -> None:
        self.inputs, self.oracle, self.skipped, self.uses_tf32 = inputs, oracle, skipped, uses_tf32
        self.subject = inputs.subject
        # What the last call took, with the reference's but without its bounds.
        self.seconds = 0.0
        # The seconds that the bounds of one case may take.
        self.time_for_bounds = math.inf
        self.can_guard_allocations = True
        # The case after which the device has stopped working. Nothing can run from then on.
        self.crash: Outcome | None = None
        self.checks_fake_kernel = is_custom_op(self.subject.kernel) and "fake kernel" not in skipped

    def run_recipe(self, recipe: Recipe) -> Outcome:
        return self.run(self.inputs.case(recipe))

    def run(self, case: Case, poison: Poison = USUAL_POISON, uses_tf32: bool = False) -> Outcome:
        if self.crash is not None:
            return self.crash
        start = time.monotonic()
        try:
            expected = self.oracle.expected(case)
            if case.other is not None:
                self.oracle.expected(case.other)
            call = Call(self, case, poison)
        except (Unsuitable, NoRoom) as error:
            message = str(error).strip().partition("\n")[0] or "the device has no room for huge strides"
            return Outcome(case, Status.UNSUITABLE, message=message, pattern=_core.pattern_of(message))
        allocations = GuardedAllocations(poison)
        try:
            name = "primref.testing: " + ", ".join(self.describe(case, operand) for operand in case.values)
            mode = allocations if self.can_guard_allocations else contextlib.nullcontext()
            with torch.set_grad_enabled(bool(self.oracle.differentiated)):
                call_under_name(name, functools.partial(self.perform, call, mode, poison))
            self.wait_for_device()
        except Exception as error:
            if "not resizable" in str(error) and self.can_guard_allocations:
                self.can_guard_allocations = False
                return self.run(case, poison, uses_tf32)
            return self.outcome_of_exception(case, error)
        finally:
            self.seconds = time.monotonic() - start

        is_affordable = self.inputs.space.work(case.recipe.sizes) * SECONDS_TO_BOUND < self.time_for_bounds
        comparison = Comparison(expected, uses_tf32 or self.uses_tf32, self.oracle.untracked, is_affordable)
        finding = self.stray_write(call, allocations)
        if finding is None and not call.has_every_result():
            detail = f"it returns {len(call.results)}, and the reference {len(self.oracle.result_names)}"
            finding = Finding("shape", "it returns the wrong number of results", detail)
        finding = finding or comparison.first_finding(call.results_on_host(), "dtype" not in self.skipped)
        if finding is None and self.checks_fake_kernel:
            finding = fake_kernel_finding(self.subject, call.arguments, call.results)
        if finding is not None:
            return Outcome(case, Status.FAILED, finding)
        return Outcome(case, Status.PASSED if comparison.is_conclusive else Status.INCONCLUSIVE)

    def perform(self, call: Call, mode: Any, poison: Poison) -> None:
        history, other = call.case.recipe.history, call.case.other
        second = Call(self, other, poison) if other is not None and history != REUSED else None
        if other is not None and history == REUSED:
            call.refill(other)
            with mode:
                call.both_passes()
            call.refill(call.case)
        with mode:
            if second is not None and history == AFTER:
                second.both_passes()
            call.forward()
            if second is not None and history == OVERLAPPED:
                second.forward()
            for _ in range(2 if history == TWICE else 1) if call.has_every_result() else ():
                call.backward()

    def wait_for_device(self) -> None:
        """It raises any error that the device has kept."""
        if self.subject.device.type != "cpu":
            torch.ones(1, device=self.subject.device).cpu()

    def outcome_of_exception(self, case: Case, error: Exception) -> Outcome:
        lines = [line for line in str(error).splitlines() if line.strip()] or [""]
        # A compiler's message starts with the source that it refuses, and ends with the reason.
        message = f"{type(error).__name__}: {lines[-1] if lines[0].startswith('at ') else lines[0]}".rstrip(": ")
        try:
            self.wait_for_device()
        except Exception:
            self.crash = Outcome(case, Status.FAILED, Finding("crash", "it leaves the device unusable", message))
            return self.crash
        frame = traceback.extract_tb(error.__traceback__)[-1]
        pattern = f"{frame.filename}:{frame.lineno}: {_core.pattern_of(message)}"
        return Outcome(case, Status.RAISED, message=message, pattern=pattern)

    def stray_write(self, call: Call, allocations: GuardedAllocations) -> Finding | None:
        for operand, argument in call.memory.items():
            name, change = self.inputs.names[operand], argument.change()
            if change == "elements" and "inputs" not in self.skipped:
                return Finding("inputs", f"it changes {name}", "the reference leaves that as it is", name)
            if change not in (None, "elements") and "guards" not in self.skipped:
                return Finding("guards", f"it writes {change} of {name}", subject=name)
        breach = allocations.breach() if "guards" not in self.skipped else None
        return Finding("guards", f"it writes {breach}") if breach else None

    def describe(self, case: Case, operand: int) -> str:
        values, at = case.values[operand], self.inputs.placement(case, operand)
        text = f"{self.inputs.names[operand]}: {described(values)}"
        if any(
            size > 1 and own != plain
            for size, own, plain in zip(values.shape, at.strides, values.stride(), strict=True)
        ):
            text += f" with strides {list(at.strides)}"
        return text + (f" at offset {at.offset}" if at.offset else "")
