"""Times the pass, the meta evaluator and the whole command beside PyTorch's, and their growth with the graph."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import primref
import primref.torch
import torch
from models import name_of, zoo_sample
from torch._guards import detect_fake_mode
from torch.fx.passes.fake_tensor_prop import FakeTensorProp

ROOT = Path(__file__).resolve().parent.parent
COMMAND = ROOT / "build" / "primref"
PYTORCH_SCRIPT = (
    "import sys, torch; torch.export.save(torch.export.load(sys.argv[1]).run_decompositions(), sys.argv[2])"
)
# A forked process starts with its parent's peak, so the measurer is a small one of its own.
MEASURER = (
    "import resource, subprocess, sys, time; start = time.perf_counter();"
    "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
)


def seconds(work: Callable[[], Any], least_runs: int = 3) -> float:
    """The median of at least so many runs, and of a third of a second's worth, after one to warm up."""
    work()
    times: list[float] = []
    while len(times) < least_runs or sum(times) < 0.3:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def seconds_and_mebibytes(*command: Any) -> tuple[float, float]:
    elapsed, peak = subprocess.check_output([sys.executable, "-S", "-c", MEASURER, *command]).split()
    return float(elapsed), float(peak)


def propagate(program: Any) -> None:
    inputs = [node.meta["val"] for node in program.graph.nodes if node.op == "placeholder"]
    mode = detect_fake_mode(inputs)
    with torch.no_grad(), mode.shape_env.ignore_fresh_unbacked_symbols():
        FakeTensorProp(program.graph_module, mode).propagate_dont_convert_inputs(*inputs)


def print_row(label: str, ours: Callable[[], Any], theirs: Callable[[], Any], scale: float, form: str) -> float | None:
    """Returns the ratio, unless PyTorch fails."""
    mine = seconds(ours) * scale
    try:
        other = seconds(theirs) * scale
    except Exception:
        print(f"| {label} | {mine:{form}} | fails | |")
        return None
    print(f"| {label} | {mine:{form}} | {other:,.0f} | {other / mine:,.0f} |", flush=True)
    return other / mine


def compare(title: str, models: list[Path], ours: Callable[[Any], Any], theirs: Callable[[Any], Any]) -> None:
    print(f"\n| {title} | Nodes | primref, µs a node | PyTorch, µs a node | Ratio |\n|---|---:|---:|---:|---:|")
    ratios = []
    for model in models:
        graph, program = primref.load(model), torch.export.load(model)
        nodes = len(graph.nodes)
        label = f"{name_of(model)} | {nodes}"
        ratios.append(print_row(label, partial(ours, graph), partial(theirs, program), 1e6 / nodes, ".2f"))
    print(f"| Geometric mean | | | | {statistics.geometric_mean(filter(None, ratios)):,.0f} |")


def compare_programs(models: list[Path]) -> None:
    print("\n| Program to program | primref, ms | PyTorch, ms | Ratio |\n|---|---:|---:|---:|")
    ratios = []
    for model in models:
        program = torch.export.load(model)
        ours = partial(primref.torch.decompose, program, "core-aten")
        ratios.append(print_row(name_of(model), ours, program.run_decompositions, 1e3, ".0f"))
    print(f"| Geometric mean | | | {statistics.geometric_mean(filter(None, ratios)):.0f} |")


def compare_commands(model: Path, folder: Path) -> None:
    print(f"\n| {name_of(model)} to Core ATen, file to file | Seconds | Peak MiB |\n|---|---:|---:|")
    for name, command in {
        "primref decompose": [COMMAND, "decompose", model, "--to", "core-aten", "-o", folder / "a.pt2"],
        "import torch, load, decompose, save": [sys.executable, "-c", PYTORCH_SCRIPT, model, folder / "b.pt2"],
    }.items():
        elapsed, peak = min(seconds_and_mebibytes(*command) for _ in range(3))
        print(f"| {name} | {elapsed:.3f} | {peak:,.0f} |", flush=True)


def write_chain(path: Path, nodes: int) -> None:
    """Layers of a graph network, in which each node needs the one before."""
    steps = [
        ("index_select", lambda last: [last, 0, {"ref": "at"}]),
        ("linear", lambda last: [last, {"ref": "weight"}]),
        ("relu_", lambda last: [last]),
        ("index_add", lambda last: [{"ref": "v"}, 0, {"ref": "at"}, last]),
        ("mul.Tensor", lambda last: [last, 0.5]),
    ]
    inputs = [
        {"name": "v", "dtype": "float32", "shape": [50, 8]},
        {"name": "at", "dtype": "int32", "shape": [200]},
        {"name": "weight", "dtype": "float32", "shape": [8, 8]},
    ]
    lines = []
    for i in range(nodes):
        op, args = steps[i % len(steps)]
        lines.append({"op": op, "args": args({"ref": f"v{i - 1}" if i else "v"}), "outputs": [f"v{i}"]})  # type: ignore
    graph = {"format": "primref.graph", "version": 1, "inputs": inputs, "nodes": lines, "outputs": [f"v{nodes - 1}"]}
    path.write_text(json.dumps(graph))


def write_views(path: Path, nodes: int) -> None:
    """Each write goes through one more view of the input than the write before."""
    steps = [("t", []), ("add_.Tensor", [1])] * (nodes // 2)
    lines = [
        {"op": op, "args": [{"ref": f"v{i}"}, *args], "outputs": [f"v{i + 1}"]} for i, (op, args) in enumerate(steps)
    ]
    inputs = [{"name": "v0", "dtype": "float32", "shape": [4, 6]}]
    graph = {"format": "primref.graph", "version": 1, "inputs": inputs, "nodes": lines, "outputs": [f"v{nodes}"]}
    path.write_text(json.dumps(graph))


def show_growth(folder: Path, write: Callable[[Path, int], None], title: str) -> None:
    print(f"\n| Nodes, {title} | Meta, µs a node | Pass, µs a node | Command, µs a node | Command, KiB a node |")
    print("|---:|---:|---:|---:|---:|")
    for nodes in (1_000, 10_000, 100_000, 1_000_000):
        write(path := folder / "chain.json", nodes)
        graph = primref.load(path)
        meta, lowering = (seconds(partial(work, graph), 1) for work in (primref.check, to_core_aten))
        del graph
        elapsed, peak = seconds_and_mebibytes(
            COMMAND, "decompose", path, "--to", "core-aten", "-o", os.devnull, "--format", "json", "--no-weights"
        )
        figures = (meta * 1e6, lowering * 1e6, elapsed * 1e6, peak * 1024)
        print(f"| {nodes:,} | " + " | ".join(f"{figure / nodes:.1f}" for figure in figures) + " |", flush=True)


def write_pyramid(path: Path, levels: int) -> None:
    """Strided pools and slices of an image of symbolic size, in which each size follows from the one before."""
    steps: list[tuple[str, list[Any]]] = [
        ("max_pool2d", [[3, 3], [2, 2], [1, 1], [1, 1], True]),
        ("slice.Tensor", [2, 1, -1, 2]),
        ("avg_pool2d", [[2, 2], [3, 3], [1, 1]]),
        ("slice.Tensor", [3, 2, None, 3]),
    ]
    lines = []
    for i in range(levels):
        op, args = steps[i % len(steps)]
        lines.append({"op": op, "args": [{"ref": f"v{i}"}, *args], "outputs": [f"v{i + 1}"]})
    inputs = [{"name": "v0", "dtype": "float32", "shape": ["n", 3, "h", "w"]}]
    graph = {"format": "primref.graph", "version": 1, "inputs": inputs, "nodes": lines, "outputs": [f"v{levels}"]}
    path.write_text(json.dumps(graph))


def show_symbolic_growth(folder: Path) -> None:
    print("\n| Pools and slices | Pass, µs an op | Peak MiB | Written file, KiB an op |\n|---:|---:|---:|---:|")
    for levels in (50, 200, 800, 3_200):
        write_pyramid(path := folder / "pyramid.json", levels)
        lowering = seconds(partial(primref.decompose, primref.load(path)), 1)
        _, peak = seconds_and_mebibytes(COMMAND, "decompose", path, "-o", lowered := folder / "lowered.json")
        written = lowered.stat().st_size / 1024
        print(f"| {levels:,} | {lowering / levels * 1e6:,.0f} | {peak:,.0f} | {written / levels:.1f} |", flush=True)


def to_core_aten(graph: primref.Graph) -> primref.Graph:
    return primref.decompose(graph, "core-aten")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="by default, a sample of the zoo")
    parser.add_argument("--no-growth", action="store_true", help="leave out the large graphs")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    models = options.models or zoo_sample(20)
    compare_programs(models)
    compare("To Core ATen", models, to_core_aten, lambda program: program.run_decompositions())
    compare("Meta evaluator", models, primref.check, propagate)
    with tempfile.TemporaryDirectory() as folder:
        compare_commands(models[0], Path(folder))
        if options.no_growth:
            return
        show_growth(Path(folder), write_chain, "layers")
        show_growth(Path(folder), write_views, "writes through views")
        show_symbolic_growth(Path(folder))


if __name__ == "__main__":
    main()
