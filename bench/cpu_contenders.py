"""How each library runs a workload. A contender returns a function of no arguments, or None if it has no way."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import primref
import torch
from cpu_report import EAGER, LOWERED, OURS

Call = Callable[[], Any]


def is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor)


@dataclass
class Workload:
    """An ATen op like "index_add_.default", and its arguments. The first is the table."""

    op: str
    args: list[Any]

    @property
    def name(self) -> str:
        return self.op.split(".")[0]

    @property
    def mutates(self) -> bool:
        return self.name.endswith("_")

    def with_own_table(self) -> "Workload":
        return Workload(self.op, [self.args[0].clone(), *self.args[1:]]) if self.mutates else self

    def tensors(self) -> list[Any]:
        items = [item for arg in self.args for item in (arg if isinstance(arg, list) else [arg])]
        return [item for item in items if is_tensor(item)]

    def arguments_with(self, tensors: Any) -> list[Any]:
        """The arguments, with other tensors in the places of those that `tensors()` lists."""
        supply = iter(tensors)

        def replaced(arg: Any) -> Any:
            if isinstance(arg, list):
                return [replaced(item) for item in arg]
            return next(supply) if is_tensor(arg) else arg

        return [replaced(arg) for arg in self.args]

    def function_in(self, library: Any) -> Callable[..., Any]:
        """The op as a function of the arguments, with its first result."""
        op = getattr(getattr(library.ops.aten, self.name), self.op.split(".")[1])
        return (lambda *args: op(*args)[0]) if self.name == "embedding_bag" else op

    def least_traffic(self, result: Any) -> int:
        """The bytes of the indices, values and new result, and of as much of the table as they can reach."""
        table, *others = self.tensors()
        moved = others[-1].nbytes if self.mutates else result.nbytes
        if self.name == "embedding_bag":
            moved = others[0].numel() * table[0].nbytes
        streamed = sum(tensor.untyped_storage().nbytes() for tensor in others) + (0 if self.mutates else result.nbytes)
        return int(streamed + min(table.nbytes, moved))


def eager(workload: Workload) -> Call:
    function = workload.function_in(torch)
    return lambda: function(*workload.args)


def direct(workload: Workload) -> Call:
    function = workload.function_in(primref)
    return lambda: function(*workload.args)


def lowered(workload: Workload) -> Call:
    function, tensors = workload.function_in(primref), workload.tensors()
    graph = primref.trace(lambda *inputs: function(*workload.arguments_with(inputs)), *tensors)
    executor = primref.Executor(primref.decompose(graph))
    return lambda: executor.run(*tensors)


def compiled(workload: Workload) -> Call:
    torch.compiler.reset()
    function = workload.function_in(torch)
    optimized = torch.compile(lambda *args: function(*args), dynamic=False)
    return lambda: optimized(*workload.args)


def only_at(dim: int, index: Any) -> tuple[Any, ...]:
    return (slice(None),) * dim + (index,)


def as_subscript(workload: Workload) -> tuple[str, Any, tuple[Any, ...], Any] | None:
    """The op as "get", "set", "add" or "max" on `table[key]`, the way that a user of NumPy or JAX would write it."""
    match workload.name, workload.args:
        case "embedding", [table, ids]:
            return "get", table, (ids,), None
        case "index", [table, indices]:
            return "get", table, tuple(indices), None
        case "index_select", [table, dim, index]:
            return "get", table, only_at(dim, index), None
        case "gather", [table, 1, index] if index.ndim == 2:
            return "get", table, (torch.arange(len(index))[:, None], index), None
        case "index_copy_", [table, dim, index, source]:
            return "set", table, only_at(dim, index), source
        case "index_add_", [table, dim, index, source]:
            return "add", table, only_at(dim, index), source
        case "index_put_", [table, indices, values, True]:
            return "add", table, tuple(indices), values
        case "scatter_add_", [table, 0, index, source] if index.stride()[1:] == (0,):
            return "add", table, (index[:, 0],), source
        case "scatter_reduce_", [table, 0, index, source, "amax"] if index.stride()[1:] == (0,):
            return "max", table, (index[:, 0],), source
    return None


def in_numpy(workload: Workload) -> Call | None:
    if workload.args[0].dtype == torch.bfloat16:
        return None
    match workload.name, workload.arguments_with(tensor.numpy() for tensor in workload.tensors()):
        case "embedding_bag", [table, ids, offsets]:
            return lambda: np.add.reduceat(table.take(ids, axis=0), offsets)
        case "embedding_dense_backward", [grad, ids, rows, -1, False]:
            return lambda: update_in_numpy("add", np.zeros((rows, grad.shape[1]), grad.dtype), (ids,), grad)
    if (subscript := as_subscript(workload)) is None:
        return None
    action, table, key, values = jax.tree.map(lambda part: part.numpy() if is_tensor(part) else part, subscript)
    if action != "get":
        return lambda: update_in_numpy(action, table, key, values)
    takes_slices = key[-1].dtype != bool and all(isinstance(part, slice) for part in key[:-1])
    return (lambda: table.take(key[-1], axis=len(key) - 1)) if takes_slices else lambda: table[key]


def update_in_numpy(action: str, table: Any, key: tuple[Any, ...], values: Any) -> Any:
    if action == "set":
        table[key] = values
    else:
        (np.add if action == "add" else np.maximum).at(table, key, values)
    return table


def to_jax(tensor: Any) -> Any:
    """A copy that JAX owns. It narrows int64 indices to int32, outside the timing."""
    if tensor.dtype == torch.bfloat16:
        return jax.numpy.array(tensor.float().numpy(), dtype=jax.numpy.bfloat16)
    return jax.numpy.array(tensor.numpy())


def jitted(function: Callable[..., Any], *tensors: Any, updates: bool = False) -> Call:
    """An update is given its table's memory, so that it runs in place."""
    arrays = [to_jax(tensor) for tensor in tensors]
    optimized = jax.jit(function, donate_argnums=(0,) if updates else ())

    def call() -> Any:
        result = optimized(*arrays).block_until_ready()
        if updates:
            arrays[0] = result
        return result

    return call


def in_jax(workload: Workload) -> Call | None:
    """JAX is promised that the indices are in range, so it checks none."""
    mode, segment_sum = "promise_in_bounds", jax.ops.segment_sum
    match workload.name, workload.args:
        case "embedding_bag", [table, ids, offsets]:
            bags = torch.bucketize(torch.arange(len(ids)), offsets, right=True) - 1
            count = len(offsets)
            return jitted(
                lambda x, i, bag: segment_sum(x.at[i].get(mode=mode), bag, count, True, mode=mode), table, ids, bags
            )
        case "embedding_dense_backward", [grad, ids, rows, -1, False]:
            return jitted(lambda x, i: segment_sum(x, i, rows, mode=mode), grad, ids)
        case "index", [table, [mask]] if mask.dtype == torch.bool:
            array, flags = to_jax(table), to_jax(mask)
            return lambda: array[flags].block_until_ready()  # A size that depends on data cannot be jitted.
    if (subscript := as_subscript(workload)) is None:
        return None
    action, table, key, values = subscript
    slices = tuple(part for part in key if not is_tensor(part))
    indices = key[len(slices) :]
    if action == "get":
        return jitted(lambda x, *at: x.at[slices + at].get(mode=mode), table, *indices)
    return jitted(
        lambda x, y, *at: getattr(x.at[slices + at], action)(y, mode=mode), table, values, *indices, updates=True
    )


CONTENDERS: dict[str, Callable[[Workload], Call | None]] = {
    OURS: direct,
    EAGER: eager,
    LOWERED: lowered,
    "torch.compile": compiled,
    "JAX": in_jax,
    "NumPy": in_numpy,
}
