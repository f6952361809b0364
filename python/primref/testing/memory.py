"""Memory between guard bytes, for a kernel's arguments and for what it allocates itself."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .layouts import Placement

aten = torch.ops.aten
UNSET = {aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten.new_empty_strided, aten.empty_permuted}
FILLED = {aten.zeros, aten.zeros_like, aten.new_zeros, aten.full, aten.full_like, aten.new_full, aten.clone}
FILLED |= {aten.ones, aten.ones_like, aten.new_ones}
BELOW_MODES = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.Python)

# A kernel that overshoots does so by up to a block or a tile, and should not reach the memory of others. In bytes.
LEAST_GUARD, MOST_GUARD = 1 << 14, 1 << 20
# Autotuners allocate much, to flush a cache.
MOST_GUARDED = 1 << 26
# A storage with more elements is one with huge strides.
MOST_DENSE = 1 << 30


@dataclass(frozen=True)
class Poison:
    """The bytes that memory holds before a call. 0xFF is NaN in every float dtype, and so spreads when it is read."""

    unset_floats: int = 0xFF
    unset_integers: int = 0x6B
    around_read: int = 0xFF
    # An addition changes these two, as it would not change a NaN. They differ so that a copied guard shows.
    around_written: int = 0x3C
    around_results: int = 0x3D


class NoRoom(Exception):
    """The device cannot hold a tensor with huge strides."""


class Block:
    """A tensor whose storage is the middle of a larger allocation. Its storage offset is as it would be without."""

    def __init__(self, shape: tuple[int, ...], at: Placement, dtype: torch.dtype, device: Any, guard: int) -> None:
        self.guard, self.at = guard, at
        self.nbytes = at.span(shape) * dtype.itemsize
        self.is_sparse = at.span(shape) > MOST_DENSE
        if self.is_sparse:
            # An offset that overflows 32 bits then lands in memory that exists, and gives a wrong value and no crash.
            self.start = 2**31 * dtype.itemsize
            self.memory = untouched_memory(self.start + self.nbytes + MOST_GUARD, device)
        else:
            self.start = LEAST_GUARD
            # It also holds a kernel that takes an expanded tensor for a dense one.
            after = max(min(self.nbytes, MOST_GUARD), math.prod(shape) * dtype.itemsize - self.nbytes) + LEAST_GUARD
            self.memory = torch.full((self.start + self.nbytes + after,), guard, dtype=torch.uint8, device=device)
        self.tensor = self.window_on(self.memory, shape, dtype)

    def window_on(self, memory: torch.Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        storage = memory.untyped_storage()[self.start : self.start + self.nbytes]
        offset = self.at.offset if self.nbytes else 0
        return torch.empty(0, dtype=dtype, device=memory.device).set_(storage, offset, shape, self.at.strides)

    def breach(self) -> str | None:
        """Where the guards have been written."""
        if self.is_sparse:
            return None
        before, after = self.memory[: self.start], self.memory[self.start + self.nbytes :]
        for guard, place in ((after, "past the end"), (before, "before the start")):
            if [int(extreme) for extreme in guard.aminmax()] != [self.guard, self.guard]:
                return place
        return None


def untouched_memory(nbytes: int, device: Any) -> torch.Tensor:
    """On the host it takes only addresses. A GPU has to hold it all, and others may be using that GPU."""
    if device.type != "cpu" and (device.type != "cuda" or torch.cuda.mem_get_info(device)[0] < 2 * nbytes):
        raise NoRoom
    try:
        return torch.empty(0, dtype=torch.uint8, device=device).set_(torch.UntypedStorage(nbytes, device=device))
    except RuntimeError as error:
        raise NoRoom from error


def bits_of(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format).reshape(-1).view(torch.uint8)


class Argument(Block):
    def __init__(self, values: torch.Tensor, at: Placement, device: Any, is_written: bool, poison: Poison) -> None:
        guard = poison.around_written if is_written else poison.around_read
        super().__init__(tuple(values.shape), at, values.dtype, device, guard)
        self.is_written = is_written
        self.fill(values)

    def fill(self, values: torch.Tensor) -> None:
        distinct = tuple(slice(None if stride else 1) for stride in self.at.strides)
        self.tensor.detach()[distinct].copy_(values[distinct])
        self.before = bits_of(self.tensor) if self.is_sparse else self.memory.clone()

    def change(self) -> str | None:
        """What a call has written that it should not have: "elements", or a place beside them."""
        if self.is_sparse:
            return None if bits_of(self.tensor).equal(self.before) else "elements"
        if self.memory.equal(self.before):
            return None
        old = self.window_on(self.before, tuple(self.tensor.shape), self.tensor.dtype)
        if not self.is_written and not bits_of(old).equal(bits_of(self.tensor)):
            return "elements"
        if self.is_written:
            old.copy_(self.tensor.detach())
        return None if self.memory.equal(self.before) else self.breach() or "between the elements"


class GuardedAllocations(TorchDispatchMode):  # type: ignore[misc]
    """Puts what `torch.empty`, `torch.zeros` and their kin return between guards, and poisons what they leave unset."""

    supports_higher_order_operators = True

    def __init__(self, poison: Poison) -> None:
        super().__init__()
        self.poison = poison
        self.blocks: list[Block] = []

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Otherwise `torch.compile` would run its function eagerly, and the compiled kernel would go untested."""
        return True

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not hasattr(op, "overloadpacket"):
            return op(*args, **kwargs)
        if op.namespace not in ("aten", "prims", "profiler") and not types and (keys := dispatch_keys(args)):
            with self:  # A custom op allocates its results within.
                return op.redispatch(keys, *args, **kwargs)
        result = op(*args, **kwargs)
        is_unset = op.overloadpacket in UNSET
        if (not is_unset and op.overloadpacket not in FILLED) or "out" in kwargs or not can_be_guarded(result):
            return result
        block = Block(
            tuple(result.shape), Placement(result.stride()), result.dtype, result.device, self.poison.around_results
        )
        inside = block.memory[block.start : block.start + block.nbytes]
        if is_unset:
            inside.fill_(self.poison.unset_floats if result.is_floating_point() else self.poison.unset_integers)
        else:
            block.tensor.copy_(result)
        self.blocks.append(block)
        return block.window_on(block.memory, tuple(result.shape), result.dtype)

    def breach(self) -> str | None:
        for block in self.blocks:
            if place := block.breach():
                return f"{place} of a {described(block.tensor)} that it allocated"
        return None


def dispatch_keys(args: Any) -> Any:
    tensors = [x for x in torch.utils._pytree.tree_leaves(args) if isinstance(x, torch.Tensor)]
    if not tensors:
        return None
    return torch._C._dispatch_keys(max(tensors, key=lambda x: not x.is_cpu)) & BELOW_MODES


def can_be_guarded(tensor: torch.Tensor) -> bool:
    if type(tensor) is not torch.Tensor or tensor.layout != torch.strided or tensor.is_meta or tensor.is_quantized:
        return False
    return bool(0 < tensor.untyped_storage().nbytes() <= MOST_GUARDED and not (tensor.is_cpu and tensor.is_pinned()))


def described(tensor: torch.Tensor) -> str:
    return f"{dtype_name(tensor.dtype)}{list(tensor.shape)}"


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


@contextlib.contextmanager
def guarded() -> Iterator[None]:
    """Within this context, `torch.empty` and its kin give NaN between guard bytes.

    On leaving, it raises AssertionError if a guard has been written.
    """
    with GuardedAllocations(Poison()) as allocations:
        yield
    if breach := allocations.breach():
        raise AssertionError(f"the code wrote {breach}")
