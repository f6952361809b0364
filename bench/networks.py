"""Times whole networks in eager PyTorch, `torch.compile` and primref, and measures primref's memory as they grow.

primref runs the graph lowered to prims. Its result is compared with eager PyTorch's before it is timed.
"""

import ctypes
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import primref
import torch
from cpu_timing import median_seconds
from network_models import NETWORKS


def lowered(net: Any, inputs: tuple[Any, ...], path: Path) -> primref.Graph:
    torch.export.save(torch.export.export(net.eval(), inputs), path)
    return primref.decompose(primref.load(path))


def show_times(path: Path) -> None:
    print("| Milliseconds | Eager | torch.compile | primref | Without chains | × eager |\n|---|--:|--:|--:|--:|--:|")
    ratios = []
    for name, make in NETWORKS.items():
        net, inputs = make(1)
        graph = lowered(net, inputs, path)
        runs = {
            "eager": net,
            "compiled": torch.compile(net),
            "primref": primref.Executor(graph).run,
            "unfused": primref.Executor(graph, fusion=False).run,
        }
        want, *others = (torch.from_dlpack(run(*inputs)) for run in runs.values())
        if not all((got - want).norm() <= 1e-4 * want.norm() for got in others):
            sys.exit(f"{name}: a result differs from eager PyTorch's")
        times = median_seconds({label: partial(run, *inputs) for label, run in runs.items()})
        ratios.append(times["eager"] / times["primref"])
        cells = " | ".join(f"{each * 1e3:.0f}" for each in times.values())
        print(f"| {name} | {cells} | {ratios[-1]:.1f} |", flush=True)
    print(f"| Geometric mean | | | | | {statistics.geometric_mean(ratios):.1f} |")


def mebibytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def show_memory(path: Path) -> None:
    print("\n| MiB | Inputs and output | Peak of a run | Inputs and output, 10× | Peak of a run, 10× |")
    print("|---|--:|--:|--:|--:|")
    for name, make in NETWORKS.items():
        cells = []
        for factor in (1, 10):
            net, inputs = make(factor)
            executor = primref.Executor(lowered(net, inputs, path))
            # The first run loads the weights.
            ends = sum(x.nbytes for x in (*inputs, torch.from_dlpack(executor.run(*inputs))))
            primref.release_cache()
            ctypes.CDLL(None).malloc_trim(0)
            # This sets the process's peak back to what it holds now.
            Path("/proc/self/clear_refs").write_text("5")
            before = mebibytes("VmRSS")
            executor.run(*inputs)
            cells += [ends / 2**20, mebibytes("VmHWM") - before]
        print(f"| {name} | {' | '.join(f'{cell:.0f}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    torch.manual_seed(0)
    with torch.no_grad(), tempfile.TemporaryDirectory() as folder:
        show_times(Path(folder, "network.pt2"))
        show_memory(Path(folder, "network.pt2"))
