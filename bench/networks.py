"""Times whole networks in eager PyTorch, `torch.compile` and primref, and measures primref's memory as they grow.

primref runs the graph lowered to prims. Its result is compared with eager PyTorch's before it is timed. On a GPU
the networks are larger and run under `Runner`, and each turn has other indices.
"""

import argparse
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
from network_models import NETWORKS, for_cpu, for_gpu, tiny
from network_runs import show_first_results, show_runner_times


def lowered(net: Any, inputs: tuple[Any, ...], path: Path) -> primref.Graph:
    torch.export.save(torch.export.export(net.eval(), inputs), path)
    return primref.decompose(primref.load(path))


def show_times(path: Path) -> None:
    print("| Milliseconds | Eager | torch.compile | primref | Without chains | × eager |\n|---|--:|--:|--:|--:|--:|")
    ratios = []
    for name, make in NETWORKS.items():
        net, inputs = make(1, for_cpu)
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
            net, inputs = make(factor, for_cpu)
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


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    cli.add_argument("--compile", action="store_true", help="time torch.compile beside `Runner`")
    cli.add_argument("--goal", type=float, default=0, help="fail under this geometric mean, or if a row is under 1")
    cli.add_argument("--first", action="store_true", help="time each first result, with a cold and a warm cache")
    cli.add_argument("--tiny", action="store_true", help="take sizes whose times mean nothing")
    options = cli.parse_args()
    sizes = tiny if options.tiny else for_gpu if options.device == "cuda" else for_cpu
    if options.first:
        show_first_results(options.device, sizes)
    elif options.device == "cuda" or options.compile or options.goal or options.tiny:
        ratios = show_runner_times(options.device, sizes, options.compile)
        sys.exit(options.goal > 0 and (statistics.geometric_mean(ratios) < options.goal or min(ratios) < 1))
    else:
        with tempfile.TemporaryDirectory() as folder:
            show_times(Path(folder, "network.pt2"))
            show_memory(Path(folder, "network.pt2"))


if __name__ == "__main__":
    torch.manual_seed(0)
    with torch.no_grad():
        main()
