"""Times the workloads in primref's other modes and in PyTorch's deterministic one, and gathers beside a plain copy."""

import importlib
import statistics
from collections.abc import Callable
from typing import Any

import primref
import torch

workloads: Any = importlib.import_module("workloads")
workloads.options.device = "cuda"
torch.set_default_device("cuda")

ACCUMULATING = ("index_add_", "index_put_", "scatter_", "embedding backward")


def milliseconds(call: Callable[..., object], *args: Any) -> float:
    repeats = max(1, int(0.01 / min(workloads.seconds(call, args) for _ in range(2))))
    return 1e3 * statistics.median(float(workloads.seconds(call, args, repeats)) for _ in range(5))


def in_mode(mode: str, call: Callable[..., object], *args: Any) -> float:
    primref.cuda.configure(**{mode: True})
    time = milliseconds(call, *args)
    primref.cuda.configure(**{mode: False})
    primref.cuda.report_errors()
    return time


def modes() -> None:
    print(f"{'ms':34}{'primref':>9}{'deferred':>9}{'atomics':>9}{'PyTorch, deterministic':>24}")
    ratios = []
    for name, make in workloads.WORKLOADS.items():
        op, *args = make()
        ours = workloads.find(primref, op)
        default = milliseconds(ours, *args)
        line = f"{name:34}{default:9.3f}{in_mode('defer_errors', ours, *args):9.3f}"
        if name.startswith(ACCUMULATING):
            torch.use_deterministic_algorithms(True)
            peer = milliseconds(workloads.find(torch, op), *args)
            torch.use_deterministic_algorithms(False)
            ratios.append(peer / default)
            line += f"{in_mode('atomics', ours, *args):9.3f}{peer:15.3f}{ratios[-1]:8.2f}x"
        print(line)
    print(f"{statistics.geometric_mean(ratios):.2f}x deterministic PyTorch (geometric mean), worst {min(ratios):.2f}x")


def bandwidth() -> None:
    """Each row is read once, so the cache gives the gather nothing that it doesn't give the copy."""
    for width in (64, 256, 768, 4096):
        table = torch.randn(2**28 // width, width)
        copy = milliseconds(torch.empty_like(table).copy_, table)
        gather = milliseconds(primref.ops.aten.index_select.default, table, 0, torch.randperm(len(table)))
        moved = 2 * table.nbytes / 1e6
        print(
            f"rows of {4 * width:5} bytes: {moved / gather:5.0f} GB/s, {copy / gather:4.0%} of {moved / copy:.0f} GB/s"
        )


if __name__ == "__main__":
    modes()
    bandwidth()
