"""What the reference gives: in eager PyTorch on the host, in float64, and through primref's error tracker."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from .. import Tensor, _core, ops
from .cases import Case, Inputs
from .subject import has_gradient, tensors_in

# By what a report calls them: the results, the arguments that are written, and the gradients.
Results = dict[str, torch.Tensor]

HALVES = (torch.bfloat16, torch.float16)
WIDER = dict.fromkeys((*HALVES, torch.float32), torch.float64) | {torch.complex64: torch.complex128}


class Unsuitable(Exception):
    """The reference refuses the input, or has no meaning for it."""


class OnHost(TorchDispatchMode):  # type: ignore[misc]
    """Runs each op on the CPU, whatever device the code names or its constants are on.

    There a bad index is an exception, where on a GPU it would end all further work.
    """

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device

    def convert(self, value: Any) -> Any:
        if isinstance(value, torch.device):
            return torch.device("cpu")
        return value.cpu() if isinstance(value, torch.Tensor) else value

    def run(self, op: Any, args: Any, kwargs: Any) -> Any:
        try:
            return op(*args, **kwargs)
        except NotImplementedError:
            if self.device.type == "cpu" or op._schema.is_mutable:
                raise
        args, kwargs = tree_map_only(torch.Tensor, lambda x: x.to(self.device), (args, kwargs))
        return tree_map(self.convert, op(*args, **kwargs))

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def converted(value: Any) -> Any:
            return [self.convert(item) for item in value] if isinstance(value, list) else self.convert(value)

        return self.run(op, [*map(converted, args)], {key: converted(value) for key, value in (kwargs or {}).items()})


class InFloat64(OnHost):
    """Also where the code asks for float32, as in `x.float()`."""

    def convert(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor) and value.dtype in WIDER:
            return value.to("cpu", WIDER[value.dtype])
        return WIDER.get(value, value) if isinstance(value, torch.dtype) else super().convert(value)

    def run(self, op: Any, args: Any, kwargs: Any) -> Any:
        result = super().run(op, args, kwargs)
        return self.convert(result) if isinstance(result, torch.Tensor) else result


class Tracked(OnHost):
    """Has primref compute each op. The tracker knows an element by its address, so PyTorch can take the views."""

    def __init__(self, device: torch.device, untracked: set[str]) -> None:
        super().__init__(device)
        self.untracked = untracked

    def run(self, op: Any, args: Any, kwargs: Any) -> Any:
        schema = op._schema
        gives_tensors = any("Tensor" in str(result.type) for result in schema.returns)
        is_view = op.is_view or torch.Tag.inplace_view in op.tags or op is torch.ops.aten._unsafe_view.default
        if is_view or not (gives_tensors or schema.is_mutable):
            return op(*args, **kwargs)
        try:
            plain_args, plain_kwargs = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs))
            results = operator.attrgetter(str(op))(ops)(*plain_args, **plain_kwargs)
        except (AttributeError, BufferError, IndexError, RuntimeError, TypeError, ValueError):
            self.untracked.add(str(op))
            return super().run(op, args, kwargs)
        if schema.returns and schema.returns[0].alias_info is not None:
            written = [kwargs[each.name] for each in schema.arguments if each.is_out] or [args[0]]
            return written[0] if len(written) == 1 else tuple(written)
        results = tree_map_only(Tensor, torch.from_dlpack, results)
        if len(schema.returns) > 1 and len(given := tree_leaves(results)) < len(schema.returns):
            # The tracker leaves out the gradients that the op's mask has not asked for.
            mask = next(arg for arg in reversed([*args, *kwargs.values()]) if isinstance(arg, list))
            return tuple(given.pop(0) if is_wanted else None for is_wanted in mask)
        return results


def gradients_of(
    results: Sequence[torch.Tensor], upstream: Sequence[torch.Tensor], leaves: Sequence[torch.Tensor]
) -> list[torch.Tensor]:
    """Zeros where there is none. The graph stays, for a second pass."""
    pairs = [(result, gradient) for result, gradient in zip(results, upstream, strict=True) if result.requires_grad]
    found: Iterable[Any] = [None] * len(leaves)
    if pairs and leaves:
        outputs, given = zip(*pairs, strict=True)
        found = torch.autograd.grad(outputs, leaves, given, allow_unused=True, retain_graph=True)
    return [leaf.new_zeros(leaf.shape) if grad is None else grad for leaf, grad in zip(leaves, found, strict=True)]


@dataclass
class Expected:
    eager: Results
    exact: Results
    # The names of those that are gradients.
    gradients: list[str]
    # The largest upstream gradient.
    upstream: float
    # It takes far longer than the other two, and so is made only on demand. Its argument says whether TF32 is allowed.
    bounds: Callable[[bool], _core.Bounds | None]

    def scale(self) -> float:
        """About the size of the terms that a gradient is a sum of."""
        sizes = [
            float(x.abs().nan_to_num(0, 0, 0).max()) for x in self.exact.values() if x.numel() and has_gradient(x.dtype)
        ]
        return max(sizes, default=0) * max(self.upstream, 1)


class Oracle:
    def __init__(self, inputs: Inputs, grad: bool) -> None:
        self.inputs, self.subject = inputs, inputs.subject
        self.differentiated = self.subject.differentiable() if grad else []
        if grad and not self.differentiated:
            raise ValueError("grad=True needs a float argument, and the example has none")
        # The ops that primref could not bound.
        self.untracked: set[str] = set()
        # For each result that has a gradient, the operand that is its upstream gradient.
        self.upstream: dict[int, int] = {}
        self.written: list[int] = []
        self.has_float64 = True
        self.study_example()

    def on_host(self) -> Any:
        is_there = self.subject.device.type == "cpu" == torch.get_default_device().type
        return contextlib.nullcontext() if is_there else OnHost(self.subject.device)

    def study_example(self) -> None:
        case = self.inputs.case(self.inputs.example)
        state = torch.get_rng_state()
        with torch.set_grad_enabled(bool(self.differentiated)), self.on_host():
            tensors = [x.clone().requires_grad_(i in self.differentiated).clone() for i, x in case.values.items()]
            try:
                results = tensors_in(self.subject.call_reference(tensors))
            except Exception as error:
                raise ValueError(f"the reference raises on the example: {type(error).__name__}: {error}") from error
        if not state.equal(torch.get_rng_state()):
            torch.set_rng_state(state)
            raise ValueError("the reference draws random numbers: pass the mask or the noise to both as an argument")
        # A batch norm writes its statistics without counting a version.
        has_changed = [
            not (x == old).logical_or(old != old).all() for x, old in zip(tensors, case.values.values(), strict=True)
        ]
        self.written = [i for i, x in enumerate(tensors) if x._version > 0 or has_changed[i]]
        if not results and not self.written:
            raise ValueError("the reference returns no tensor and writes none, so there is nothing to compare")
        self.ranks = [x.ndim for x in results]
        self.result_names = ["the result"] if len(results) == 1 else [f"result {i}" for i in range(len(results))]
        for position, result in enumerate(results):
            if result.requires_grad and has_gradient(result.dtype):
                self.upstream[position] = len(self.inputs.names)
                suffix = f" of result {position}" if len(results) > 1 else ""
                self.inputs.add_upstream_gradient(f"the upstream gradient{suffix}", result)
        if self.differentiated and not self.upstream:
            raise ValueError("grad=True, but no result of the reference has a gradient")
        try:
            self.in_float64(case, self.eager(case))
        except Exception:
            self.has_float64 = False

    def leaves(self, case: Case) -> list[int]:
        return [operand for operand in self.differentiated if operand not in case.recipe.frozen]

    def seeded(self, case: Case) -> dict[int, int]:
        """The part of `upstream` that the case uses."""
        return {position: operand for position, operand in self.upstream.items() if operand not in case.recipe.frozen}

    def named(self, case: Case, results: Sequence[Any], arguments: Sequence[Any], gradients: Sequence[Any]) -> Results:
        names = self.subject.names
        found = dict(zip(self.result_names, results, strict=True))
        found |= {f"{names[i]} after the call": arguments[i] for i in self.written}
        return found | {f"the gradient of {names[i]}": x for i, x in zip(self.leaves(case), gradients, strict=True)}

    def evaluate(self, case: Case, mode: Any) -> Results:
        with torch.set_grad_enabled(bool(self.differentiated)), mode:
            leaves = [
                case.values[i].clone().requires_grad_(i in self.leaves(case)) for i in range(self.inputs.argument_count)
            ]
            arguments = [x.clone() if i in self.written else x for i, x in enumerate(leaves)]
            results = tensors_in(self.subject.call_reference(arguments))
        if [x.ndim for x in results] != self.ranks:
            raise Unsuitable("its results have other ranks than the example's")
        seeded = self.seeded(case)
        for position, operand in seeded.items():
            if operand not in case.values:
                like = results[position]
                case.values[operand] = self.inputs.draw(case.recipe, operand, tuple(like.shape), like.dtype)
        with mode:
            upstream = [case.values[operand].clone() for operand in seeded.values()]
            gradients = gradients_of([results[i] for i in seeded], upstream, [leaves[i] for i in self.leaves(case)])
        return {name: x.detach() for name, x in self.named(case, results, arguments, gradients).items()}

    def eager(self, case: Case) -> Results:
        try:
            return self.evaluate(case, self.on_host())
        except Exception as error:
            raise Unsuitable(f"{type(error).__name__}: {error}") from error

    def in_float64(self, case: Case, eager: Results) -> Results:
        exact = self.evaluate(case, InFloat64(self.subject.device))
        if [x.shape for x in exact.values()] != [x.shape for x in eager.values()]:
            raise Unsuitable("rounding changes the shape of a result")
        return exact

    def expected(self, case: Case) -> Expected:
        eager = self.eager(case)
        try:
            exact = self.in_float64(case, eager) if self.has_float64 else eager
        except RuntimeError as error:
            raise Unsuitable(f"in float64: {error}") from error
        is_masked = any(x.is_floating_point() and x.itemsize > 1 and x.isinf().any() for x in case.values.values())
        if case.recipe != self.inputs.example and not all(is_meaningful(eager[x], exact[x], is_masked) for x in eager):
            raise Unsuitable("it gives NaN, or overflows")
        gradients = list(eager)[len(eager) - len(self.leaves(case)) :]
        given = [case.values[operand] for operand in self.seeded(case).values()]
        upstream = max((float(x.abs().max()) for x in given if x.numel()), default=0)
        return Expected(eager, exact, gradients, upstream, functools.cache(functools.partial(self.bounds, case)))

    def bounds(self, case: Case, uses_tf32: bool) -> _core.Bounds | None:
        dtypes = {x.dtype for x in case.values.values()}
        half = next((dtype for dtype in HALVES if dtype in dtypes), None)

        def computation() -> list[torch.Tensor]:
            return [
                x.resolve_conj() for x in tree_leaves(self.evaluate(case, Tracked(self.subject.device, self.untracked)))
            ]

        try:
            return _core.Bounds(computation, half, uses_tf32)
        except Exception as error:
            self.untracked.add(f"the reference ({type(error).__name__}: {error})")
            return None


def is_meaningful(eager: torch.Tensor, exact: torch.Tensor, is_masked: bool) -> bool:
    """Kernels spread a NaN in their own ways, and overflow at other points than the reference does. An infinite loss,
    as for a masked target, has no gradient."""
    if not eager.is_floating_point() or (eager := eager.double()).sum().isfinite():
        return True
    has_overflowed = eager.isinf() & exact.double().isfinite()
    return not (eager.isnan().any() or has_overflowed.any() or (is_masked and eager.isposinf().any()))
