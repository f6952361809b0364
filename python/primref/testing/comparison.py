"""Whether a kernel's results are as close to the reference's as rounding allows."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from .memory import described
from .oracle import Expected, Results

# A kernel may use another algorithm than the reference, so each element gets these beside its bound. They go by the
# largest in its row: so many roundings of the result, by the bytes of its dtype, and so many times eager's own error.
ROUNDINGS = {1: 2, 2: 4, 4: 16, 8: 16}
EAGER_ERRORS = 4
# Other algebra may leave a residue where the reference has zeros, so a row gets at least this share of what the largest
# row gets. In half precision that would hide too much, except in a gradient, whose terms cancel the most.
SHARE, SHARE_IN_HALF = 1 / 2, 1 / 16
# The bounds are for the reference's own order of steps.
BOUND_MARGIN = 2
# For a reference with an op that primref cannot bound, the allowances above have to do.
UNTRACKED_MARGIN = 8
# A result within so many allowances, by the bytes of its dtype, is more likely right than not.
NEAR = {1: 2, 2: 8, 4: 64}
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
    # See `Compared.nearly_infinite`.
    nearly_infinite: float = 0


@dataclass
class Compared:
    """One result, as float64 or int64."""

    actual: torch.Tensor
    eager: torch.Tensor
    exact: torch.Tensor
    dtype: torch.dtype

    @property
    def is_rounded(self) -> bool:
        return bool(self.dtype.is_floating_point or self.dtype.is_complex)

    @property
    def nearly_infinite(self) -> float:
        """A kernel may give a number of this size or more in the place of an infinity."""
        return float(torch.finfo(self.dtype).max / 4) if self.dtype.is_floating_point else 0

    def allowance(self, is_gradient: bool, scale: Callable[[], float]) -> torch.Tensor:
        """What each element gets beside its bound. `scale` stands in for the size of a gradient that is all zeros."""
        if not self.is_rounded:
            return torch.zeros((), device="cpu")
        limits = torch.finfo(self.dtype)
        roundings = ROUNDINGS[limits.bits // 8] * limits.eps / 2
        each = torch.maximum(roundings * self.exact.abs(), EAGER_ERRORS * (self.eager - self.exact).abs())
        each.nan_to_num_(0, 0, 0)
        least = max(roundings * limits.smallest_normal, 0 if limits.bits == 64 else 4 * LEAST_FLOAT32)
        rows = each.amax(-1, keepdim=True) if each.ndim else each
        largest = float(rows.max()) or (roundings * scale() if is_gradient else 0)
        return rows.clamp(min=largest * (SHARE_IN_HALF if limits.bits < 32 and not is_gradient else SHARE)) + least

    def wrong(self, allowed: torch.Tensor) -> torch.Tensor:
        """Where the reference has an infinity, a kernel may give NaN or the largest numbers. For NaN, anything."""
        actual, exact = self.actual, self.exact
        if not self.is_rounded:
            return (actual != self.eager) & (actual != exact) & ((actual - self.eager).double().abs() > allowed)
        wrong = ~((actual - exact).abs() <= allowed)
        if exact.is_complex():
            return wrong & exact.isfinite()
        if not wrong.any():
            return wrong
        largest = torch.finfo(self.dtype).max
        is_open = exact.isnan() | (exact.isinf() & ~(actual * exact.sign() < self.nearly_infinite)) | allowed.isinf()
        may_overflow = actual.isinf() & (exact * actual.sign() + allowed >= largest)
        return wrong & ~is_open & ~may_overflow

    def finding(self, name: str, wrong: torch.Tensor, allowed: torch.Tensor) -> Finding:
        allowed = allowed.double().expand(wrong.shape)
        excess = ((self.actual - self.exact).abs() / (allowed + LEAST_FLOAT32)).nan_to_num(torch.inf)
        worst = tuple(int(i) for i in torch.unravel_index(excess.masked_fill(~wrong, -1).argmax(), wrong.shape))
        detail = (
            f"element {list(worst)} is {number(self.actual[worst])}, where {number(self.exact[worst])} is expected "
            f"({int(wrong.sum()):,} of {wrong.numel():,} differ)"
        )
        if allowed[worst] > 0:
            detail += f"; the bound is {float(allowed[worst]):.2g}"
        values = self.exact, self.actual, allowed, float(excess[worst]), self.nearly_infinite
        return Finding("values", f"{name} is wrong", detail, name, *values)


class Comparison:
    """Most results are within the allowances alone, and the bounds are worked out only for those that are not. If they
    are not `affordable`, they are also spared for a result that is nearly within, which is then not judged."""

    def __init__(self, expected: Expected, uses_tf32: bool, untracked: set[str], are_bounds_affordable: bool) -> None:
        self.expected, self.uses_tf32, self.untracked = expected, uses_tf32, untracked
        self.are_bounds_affordable = are_bounds_affordable
        # Whether some result has passed a check that zeros would have failed, or has no other values.
        self.has_told_apart = all(eager.numel() == 0 for eager in expected.eager.values())
        # Whether some result lies outside its allowances, and no bound says whether it may.
        self.has_unjudged_result = False

    @property
    def is_conclusive(self) -> bool:
        return self.has_told_apart and not self.has_unjudged_result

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
        eager = self.expected.eager[name]
        if eager.numel() == 0:
            return None
        wide = torch.complex128 if eager.is_complex() else torch.float64 if eager.is_floating_point() else torch.int64
        # A kernel that may have another dtype is held to the coarser of the two.
        dtype = (
            min(eager.dtype, actual.dtype, key=lambda x: x.itemsize)
            if actual.is_floating_point() and eager.is_floating_point()
            else eager.dtype
        )
        result = Compared(actual.to(wide), eager.to(wide), self.expected.exact[name].to(wide), dtype)
        allowed = result.allowance(name in self.expected.gradients, self.expected.scale)
        # Data that is only moved gets no allowance. If eager's result is not exact, it was computed.
        may_be_moved = result.eager.equal(result.exact)
        wrong = result.wrong(allowed * 0 if may_be_moved else allowed)
        if wrong.any():
            is_near = not result.wrong(allowed * NEAR[min(dtype.itemsize, 4)]).any()
            bounded = (
                None
                if is_near and not self.are_bounds_affordable
                else self.with_bounds(position, result, allowed, may_be_moved)
            )
            if bounded is None:
                self.has_unjudged_result = True
                return None
            allowed, wrong = bounded, result.wrong(bounded)
        if wrong.any():
            return result.finding(name, wrong, allowed)
        if (result.exact.abs() > allowed).any() or not (result.exact.any() or result.actual.any()):
            self.has_told_apart = True
        return None

    def with_bounds(
        self, position: int, result: Compared, allowed: torch.Tensor, may_be_moved: bool
    ) -> torch.Tensor | None:
        """None if no bound holds, because rounding could change an index or a shape."""
        bounds = self.expected.bounds(self.uses_tf32)
        if self.untracked:
            allowed = allowed * UNTRACKED_MARGIN
        if bounds is None:
            return allowed
        distances = torch.from_dlpack(bounds.distances(position)).nan_to_num(torch.inf, torch.inf)
        if not bounds.is_well_conditioned or distances.shape != result.exact.shape:
            return None
        if may_be_moved and not self.untracked and not (distances > 0).any():
            allowed = allowed * 0
        allowed = allowed + (BOUND_MARGIN if result.is_rounded else 1) * distances.clamp(min=0)
        if (is_contested := distances < 0).any():
            own = list(self.expected.eager.values())[position]
            has_won = torch.from_dlpack(bounds.admits(position, own, result.actual.to(own.dtype)))
            allowed = allowed.masked_fill(is_contested & has_won, torch.inf)
        return allowed


def number(element: torch.Tensor) -> str:
    return f"{element.item():.7g}" if element.is_floating_point() or element.is_complex() else str(element.item())
