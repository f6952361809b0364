"""Times every overload that the generator draws on the cpu backend, beside eager PyTorch, and lists the slowest first.

The generator's calls are small, so each is first made large: one size, wherever its tensors have it, is multiplied.
A call that PyTorch refuses at the new size is left out. Each call is timed as it is, and lowered to prims.
"""

import argparse
import contextlib
import functools
import json
import math
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import primref
import primref.conform
import torch
from primref.conform.eager import Eager, overload_named
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

TURNS = 3
# A call that takes longer gets no second turn.
LONG_CALL = 0.02
# One that takes longer still is not lowered.
HOPELESS_CALL = 0.2
# Operands stop growing once eager PyTorch takes so long.
LONG_ENOUGH = 0.5e-3
# A call that takes less mostly measures Python.
SHORT_CALL = 50e-6


def dtype_class(dtype: Any) -> str:
    if dtype.is_complex:
        return "complex"
    if not dtype.is_floating_point:
        return "integer"
    return {4: "float32", 8: "float64"}.get(dtype.itemsize, "narrow")


def grown(x: Any, size: int, factor: int) -> Any:
    """`x`, in its own order of dims, with its first dim of this size repeated. Floats get new, ordinary values."""
    if not torch.is_tensor(x) or size not in x.shape:
        return x
    dim = x.shape.index(size)
    order = sorted(range(x.dim()), key=lambda d: -x.stride(d))
    values = x.repeat([factor if d == dim else 1 for d in range(x.dim())])
    if x.is_floating_point() or x.is_complex():
        values = torch.rand(values.shape, dtype=torch.cfloat if x.is_complex() else torch.float) * 0.8 + 0.1
    return torch.empty_permuted(values.shape, order, dtype=x.dtype).copy_(values)


def large_operands(leaves: list[Any], size: int, factor: int, eager: Callable[[list[Any]], Any]) -> list[Any]:
    """They grow in steps, and stop early if the op's time grows faster than they do."""
    for share in (512, 64, 8, 1):
        operands = [grown(x, size, math.ceil(factor / share)) for x in leaves]
        if seconds(functools.partial(eager, operands)) > LONG_ENOUGH:
            break
    return operands


def seconds(call: Callable[[], Any]) -> float:
    """The least of a few turns, by the process's own time on one thread."""
    times: list[float] = []
    while len(times) < TURNS and sum(times) < LONG_CALL:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def timed(op: str, leaves: list[Any], form: Any) -> dict[str, float]:
    namespace, name, overload = op.split(".")
    ours = getattr(getattr(getattr(primref.ops, namespace), name), overload)
    tensors = [x for x in leaves if torch.is_tensor(x)]

    def call(function: Callable[..., Any], given: Any) -> Any:
        rest = iter(given)
        args, kwargs = tree_unflatten([next(rest) if torch.is_tensor(x) else x for x in leaves], form)
        return function(*args, **kwargs)

    times = {"eager": seconds(lambda: call(overload_named(op), tensors))}
    if times["eager"] < SHORT_CALL:
        return {}
    times["primref"] = seconds(lambda: call(ours, tensors))
    if times["primref"] > HOPELESS_CALL:
        return times | {"lowered": math.inf}
    graph = primref.trace(lambda *given: tuple(x for x in tree_leaves(call(ours, given)) if x is not None), *tensors)
    lowered = primref.Executor(primref.decompose(graph, "prims"))
    return times | {"lowered": seconds(lambda: lowered.run(*tensors))}


class Sweep(Eager):
    """A backend that also times the first call of each overload, dtype class and layout, and logs that."""

    def __init__(self, log: str = "", elements: int = 0) -> None:
        super().__init__()
        self.log, self.elements = log, elements
        self.seen: set[str] = set()

    def call(self, op: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        leaves, form = tree_flatten((args, kwargs))
        tensors = [x for x in leaves if torch.is_tensor(x)]
        # Most tiny operands have sizes that no model would, such as one channel.
        if "." in op and tensors and max(map(torch.numel, tensors)) >= 8 and "out" not in kwargs:
            self.measure(op, leaves, form, max(tensors, key=torch.numel))
        return super().call(op, args, kwargs)

    def measure(self, op: str, leaves: list[Any], form: Any, largest: Any) -> None:
        torch.set_num_threads(1)
        primref.set_num_threads(1)
        name = f"{op}, {dtype_class(largest.dtype)}, {'dense' if largest.is_contiguous() else 'strided'}"

        def eager(operands: list[Any]) -> Any:
            args, kwargs = tree_unflatten(operands, form)
            return overload_named(op)(*args, **kwargs)

        own = [x.clone() if torch.is_tensor(x) else x for x in leaves]
        for size in dict.fromkeys(largest.shape) if name not in self.seen else ():
            with contextlib.suppress(Exception):
                operands = large_operands(own, size, math.ceil(self.elements / largest.numel()), eager)
                times = timed(op, operands, form)
                self.seen.add(name)
                shown = [f"{x.dtype}{list(x.shape)}"[6:] if torch.is_tensor(x) else str(x) for x in operands]
                with open(self.log, "a") as log:
                    print(json.dumps(times | {"name": name, "arguments": ", ".join(shown)}), file=log)
                return


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    cli.add_argument("--calls", type=int, default=20_000, help="how many to draw")
    cli.add_argument("--elements", type=int, default=500_000, help="of each call's largest operand")
    cli.add_argument("--seconds", type=float, help="stop after so long")
    cli.add_argument("--op", help="only these, separated by commas")
    cli.add_argument("--seed", type=int, default=0)
    options = cli.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        log.touch()
        drawing = {"generate": options.calls, "op": options.op, "seed": options.seed, "max_elements": 2000}
        primref.conform.run(
            Sweep(str(log), options.elements), **drawing, seconds=options.seconds, shrink=0, failures=folder
        )
        rows = [row for row in map(json.loads, log.read_text().splitlines()) if "lowered" in row]
    rows.sort(key=lambda row: row["eager"] / row["primref"])
    print(f"{'x eager':>8} {'lowered':>8} {'eager, ms':>9}")
    for row in rows:
        speeds = f"{row['eager'] / row['primref']:8.3f} {row['eager'] / row['lowered']:8.3f}"
        print(f"{speeds} {row['eager'] * 1e3:9.2f}  {row['name']}: {row['arguments'][:120]}")
    for route in ("primref", "lowered"):
        ratios = [row["eager"] / row[route] for row in rows if math.isfinite(row[route])]
        slow = sum(ratio < 1 / 3 for ratio in ratios)
        print(
            f"{route}: {statistics.geometric_mean(ratios):.2f}x eager, and {slow} of {len(ratios)} calls under a third"
        )


if __name__ == "__main__":
    main()
