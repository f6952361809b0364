"""Times the workloads beside eager PyTorch, in the other modes of both, and gathers beside a plain copy."""

import importlib
import operator
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import primref
import torch
from device import DEVICE, IS_GPU, IS_TINY, Tally, run_named, setting, sized

Call = Callable[[], Any]

ACCUMULATING = ("index_add_", "index_put_", "scatter_", "embedding backward")
TURNS, SHORTEST_TURN = (1, 0.0) if IS_TINY else (9, 0.005)


def each_workload() -> Iterator[tuple[str, Any, Any, list[Any]]]:
    """Its name, PyTorch's op, primref's op, and the arguments."""
    module: Any = importlib.import_module("workloads")
    # A GPU needs ten times as many rows as a CPU to leave its cache.
    module.scale = 0.001 if IS_TINY else 10 if IS_GPU else 1
    for name, make in module.WORKLOADS.items():
        with torch.device(DEVICE):
            op, *args = make()
        find = operator.attrgetter(f"ops.aten.{op}")
        yield name, find(torch), find(primref), args


def seconds(call: Call, repeats: int = 1) -> float:
    wait = torch.get_device_module(DEVICE).synchronize
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    wait()
    return (time.perf_counter() - start) / repeats


def milliseconds(*calls: Call) -> list[float]:
    """The median for each. The calls take turns, so that a busy spell of the machine hits them all."""
    repeats = [max(1, int(SHORTEST_TURN / min(seconds(call), seconds(call)))) for call in calls]
    turns = [list(map(seconds, calls, repeats)) for _ in range(TURNS)]
    return [1e3 * statistics.median(column) for column in zip(*turns, strict=True)]


def require_same_result(name: str, theirs: Any, ours: Any, args: list[Any]) -> None:
    results = (op(args[0].clone(), *args[1:]) for op in (theirs, ours))
    want, got = (torch.from_dlpack(x[0] if isinstance(x, tuple) else x).double() for x in results)
    limit = 1e-2 if args[0].dtype == torch.bfloat16 else 1e-4
    assert want.shape == got.shape and (got - want).norm() <= limit * want.norm(), f"{name} differs from PyTorch"


def summary(ratios: list[float], peer: str) -> Tally:
    if not ratios:
        return 0, "timed"
    return len(
        ratios
    ), f"timed: {statistics.geometric_mean(ratios):.2f}x {peer} (geometric mean), worst {min(ratios):.2f}x"


def workloads() -> Tally:
    print(f"{'ms':34}{'PyTorch':>9}{'primref':>9}")
    ratios = []
    for name, theirs, ours, args in each_workload():
        require_same_result(name, theirs, ours, args)
        peer, own = milliseconds(partial(theirs, *args), partial(ours, *args))
        ratios.append(peer / own)
        print(f"{name:34}{peer:9.3f}{own:9.3f}{ratios[-1]:8.2f}x")
    return summary(ratios, "eager PyTorch")


def in_mode(mode: str, call: Call) -> float:
    with setting(mode):
        [taken] = milliseconds(call)
    if IS_GPU:
        primref.cuda.report_errors()
    return taken


def modes() -> Tally:
    print(f"{'ms':34}{'primref':>9}{'deferred':>9}{'atomics':>9}{'PyTorch, deterministic':>24}")
    ratios = []
    for name, theirs, ours, args in each_workload():
        call = partial(ours, *args)
        [default] = milliseconds(call)
        line = f"{name:34}{default:9.3f}{in_mode('defer_errors', call):9.3f}"
        if name.startswith(ACCUMULATING):
            torch.set_deterministic_debug_mode("error")
            [peer] = milliseconds(partial(theirs, *args))
            torch.set_deterministic_debug_mode("default")
            ratios.append(peer / default)
            line += f"{in_mode('atomics', call):9.3f}{peer:15.3f}{ratios[-1]:8.2f}x"
        print(line)
    return summary(ratios, "deterministic PyTorch")


def bandwidth() -> Tally:
    """Each row is read once, so the cache gives the gather nothing that it doesn't give the copy."""
    widths = [64, 256, 768, 4096]
    for width in widths:
        table = torch.randn(sized(2**28 // width), width, device=DEVICE)
        order = torch.randperm(len(table), device=DEVICE)
        copy, gather = milliseconds(
            partial(torch.empty_like(table).copy_, table),
            partial(primref.ops.aten.index_select.default, table, 0, order),
        )
        moved = 2 * table.nbytes / 1e6
        print(
            f"rows of {4 * width:5} bytes: {moved / gather:5.0f} GB/s, {copy / gather:4.0%} of {moved / copy:.0f} GB/s"
        )
    return len(widths), "widths timed"


if __name__ == "__main__":
    run_named(workloads, modes, bandwidth)
