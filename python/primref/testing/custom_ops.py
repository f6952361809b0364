"""What a `torch.library` op promises to `torch.compile` and `torch.export`, beside its values."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from .comparison import Finding
from .memory import described
from .subject import Subject, tensors_in


def overload_of(op: Any) -> Any:
    """From the overload itself, its packet, its name, or what `torch.library.custom_op` returns."""
    if isinstance(op, str):
        namespace, _, name = op.replace("::", ".").partition(".")
        name, _, overload = name.partition(".")
        try:
            return getattr(getattr(getattr(torch.ops, namespace), name), overload or "default")
        except AttributeError as error:
            raise ValueError(f"no op is registered as {op!r}: import the module that defines it") from error
    if isinstance(op, torch._ops.OpOverloadPacket):
        if len(op.overloads()) > 1:
            raise ValueError(f"{op} has the overloads {op.overloads()}: name one")
        return getattr(op, op.overloads()[0])
    op = getattr(op, "_opoverload", op)
    if not isinstance(op, torch._ops.OpOverload):
        raise TypeError(f"check_custom_op takes a torch.library op or its name, and got a {type(op).__name__}")
    return op


def is_custom_op(kernel: Any) -> bool:
    return isinstance(kernel, torch._ops.OpOverload) and kernel.namespace != "aten"


def schema_finding(subject: Subject, written: Sequence[int]) -> Finding | None:
    """The kernel has to write what the reference writes, so the schema has to say so."""
    numbers = subject.arguments(range(len(subject.places)))
    for parameter, example, argument in zip(subject.kernel._schema.arguments, subject.example, numbers, strict=False):  # type: ignore[attr-defined]
        leaves = zip(*map(torch.utils._pytree.tree_leaves, (example, argument)), strict=True)
        is_written = any(isinstance(leaf, torch.Tensor) and number in written for leaf, number in leaves)
        if is_written and not (parameter.alias_info and parameter.alias_info.is_write):
            detail = "a compiler would drop or reorder the write: add it to `mutates_args`"
            return Finding("fake kernel", f"its schema does not say that it writes {parameter.name}", detail)
    return None


def fake_kernel_finding(
    subject: Subject, arguments: Sequence[torch.Tensor], results: Sequence[torch.Tensor]
) -> Finding | None:
    """A compiler plans memory by the fake kernel's results, and by what the schema says that they alias."""
    if all(result.alias_info is None for result in subject.kernel._schema.returns):  # type: ignore[attr-defined]
        for name, argument in zip(subject.names, arguments, strict=True):
            if any(result.numel() > 0 and torch._C._is_alias_of(result, argument) for result in results):
                return Finding("fake kernel", f"a result shares the memory of {name}", "its schema does not say so")
    try:
        with FakeTensorMode(shape_env=ShapeEnv()), torch.no_grad():
            fakes = [torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=x.device) for x in arguments]
            promised = [x for x in torch.utils._pytree.tree_leaves(subject.call_kernel(fakes)) if x is not None]
    except Exception as error:
        return Finding("fake kernel", "its fake kernel is missing, or raises", str(error).strip().partition("\n")[0])
    if len(promised) != len(results):
        return Finding("fake kernel", f"its fake kernel returns {len(promised)} results, and it {len(results)}")
    for fake, real in zip(promised, tensors_in(results), strict=True):
        if isinstance(fake, torch.Tensor) and not has_promised_layout(real, fake):
            detail = (
                f"it promises {described(fake)} with strides {list(fake.stride())} on {fake.device}, "
                f"and the result is {described(real)} with strides {list(real.stride())} on {real.device}"
            )
            return Finding("fake kernel", "its fake kernel disagrees with it", detail)
    return None


def has_promised_layout(real: torch.Tensor, fake: torch.Tensor) -> bool:
    """A size that depends on data is a symbol in the fake tensor, and may be anything."""
    if (real.dtype, real.ndim, real.device) != (fake.dtype, fake.ndim, fake.device):
        return False
    pairs = list(zip(real.shape, fake.shape, strict=True))
    if real.numel() > 0:
        pairs += [(real.stride(dim), fake.stride(dim)) for dim in range(real.ndim) if real.shape[dim] > 1]
    return all(not isinstance(promised, int) or promised == actual for actual, promised in pairs)
