"""Whether a kernel's results are as close to the reference's as rounding allows."""

from dataclasses import dataclass

import torch

from .memory import described
from .oracle import Expected, Results

# A kernel may use another algorithm than the reference, so each element gets these beside its bound. They go by the
# largest in its row: so many roundings of the result, by the bytes of its dtype, and so many times eager's own error.
ROUNDINGS = {1: 2, 2: 4, 4: 16, 8: 16}
EAGER_ERRORS = 4
# The bounds are for the reference's own order of steps.
BOUND_MARGIN = 2
# For a reference with an op that primref cannot bound, the allowances above have to do.
UNTRACKED_MARGIN = 8
# GPUs flush what is below this.
LEAST_FLOAT32 = 2.0**-126


@dataclass
class Finding:
    # One of `trials.CHECKS`, or "raises" or "crash".
    check: str
    headline: str
    detail: str = ""
    # The result or the argument that it is about.
    subject: str = ""
    expected: torch.Tensor | None = None
    actual: torch.Tensor | None = None
    allowed: torch.Tensor | None = None
    # The worst element's error, as a multiple of what is allowed.
    excess: float = 0


def widened(values: torch.Tensor) -> torch.Tensor:
    return values.to(torch.complex128 if values.is_complex() else torch.float64)


def row_allowance(exact: torch.Tensor, eager: torch.Tensor) -> torch.Tensor:
    limits = torch.finfo(eager.dtype)
    roundings = ROUNDINGS[limits.bits // 8] * limits.eps / 2
    each = torch.maximum(roundings * exact.abs(), EAGER_ERRORS * (widened(eager) - exact).abs()).nan_to_num_(0, 0, 0)
    least = max(roundings * limits.smallest_normal, 0 if limits.bits == 64 else 4 * LEAST_FLOAT32)
    return (each.amax(-1, keepdim=True) if each.ndim else each) + least


def disagrees(actual: torch.Tensor, exact: torch.Tensor, allowed: torch.Tensor, largest: float) -> torch.Tensor:
    """Where the reference has an infinity, a kernel may give NaN or the largest numbers. Where it has NaN, anything."""
    wrong = ~((actual - exact).abs() <= allowed)
    if exact.is_complex() or not wrong.any():
        return wrong & exact.isfinite() if exact.is_complex() else wrong
    is_open = exact.isnan() | (exact.isinf() & ~(actual * exact.sign() < largest / 4)) | allowed.isinf()
    may_overflow = actual.isinf() & (exact * actual.sign() + allowed >= largest)
    return wrong & ~is_open & ~may_overflow


class Comparison:
    def __init__(self, expected: Expected, uses_tf32: bool, untracked: set[str]) -> None:
        self.expected, self.uses_tf32, self.untracked = expected, uses_tf32, untracked
        # Whether some result has passed a check that zeros would have failed, or has no other values.
        self.is_conclusive = False

    def first_finding(self, results: Results, checks_dtypes: bool) -> Finding | None:
        for name, eager in self.expected.eager.items():
            actual = results[name]
            if actual.shape != eager.shape or (checks_dtypes and actual.dtype != eager.dtype):
                check = "shape" if actual.shape != eager.shape else "dtype"
                detail = f"it is {described(actual)}, where {described(eager)} is expected"
                return Finding(check, f"{name} has the wrong {check}", detail, name, eager)
        for position, name in enumerate(self.expected.eager):
            if finding := self.values_finding(position, name, results[name]):
                return finding
        return None

    def values_finding(self, position: int, name: str, actual: torch.Tensor) -> Finding | None:
        eager, exact = self.expected.eager[name], self.expected.exact[name]
        if eager.numel() == 0:
            self.is_conclusive = True
            return None
        is_rounded = eager.is_floating_point() or eager.is_complex()
        if is_rounded:
            got, exact = widened(actual), widened(exact)
            allowed = row_allowance(exact, eager)
            # Data that is only moved gets no allowance, and only then is eager's result sure to be exact.
            may_be_moved = widened(eager).equal(exact)
        else:
            got, eager, exact = actual.long(), eager.long(), exact.long()
            allowed, may_be_moved = torch.zeros((), device="cpu"), False

        def wrong_beyond(limit: torch.Tensor) -> torch.Tensor:
            if is_rounded:
                return disagrees(got, exact, limit, torch.finfo(eager.dtype).max)
            return (got != eager) & (got != exact) & ((got - eager).abs().double().abs() > limit)

        wrong = wrong_beyond(allowed * 0 if may_be_moved else allowed)
        if wrong.any():
            bounds = self.expected.bounds(self.uses_tf32)
            if self.untracked:
                allowed = allowed * UNTRACKED_MARGIN
            if bounds is not None:
                if not bounds.is_well_conditioned:
                    return None
                distances = torch.from_dlpack(bounds.distances(position))
                if distances.shape != exact.shape:
                    return None
                if may_be_moved and not self.untracked and not (distances > 0).any():
                    allowed = allowed * 0
                allowed = allowed + (BOUND_MARGIN if is_rounded else 1) * distances.nan_to_num(
                    torch.inf, torch.inf
                ).clamp(min=0)
                if (is_contested := distances < 0).any():
                    own = self.expected.eager[name]
                    has_won = torch.from_dlpack(bounds.admits(position, own, actual.to(own.dtype)))
                    allowed = allowed.masked_fill(is_contested & has_won, torch.inf)
            wrong = wrong_beyond(allowed)
        if not wrong.any():
            self.is_conclusive = self.is_conclusive or bool(
                (exact.abs() > allowed).any() or not (exact.any() or got.any())
            )
            return None

        allowed = allowed.double().expand(exact.shape)
        excess = ((got - exact).abs() / (allowed + LEAST_FLOAT32)).nan_to_num(torch.inf).masked_fill(~wrong, -1)
        worst = tuple(int(i) for i in torch.unravel_index(excess.argmax(), exact.shape))
        detail = (
            f"element {list(worst)} is {number(got[worst])}, where {number(exact[worst])} is expected "
            f"({int(wrong.sum()):,} of {wrong.numel():,} differ)"
        )
        if allowed[worst] > 0:
            detail += f"; the bound is {float(allowed[worst]):.2g}"
        return Finding("values", f"{name} is wrong", detail, name, exact, got, allowed, float(excess[worst]))


def number(element: torch.Tensor) -> str:
    return f"{element.item():.7g}" if element.is_floating_point() or element.is_complex() else str(element.item())
