"""Times the networks as a user of PyTorch runs them: lowered to prims, under `Runner`, on any device."""

import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import primref.torch
import torch
from network_models import NETWORKS, Sizes

TURNS = 8


def exported_networks(device: str, sizes: Sizes) -> Iterator[tuple[str, Any, Any, tuple[Any, ...]]]:
    """The name, the module, its lowered program and the inputs."""
    for name, make in NETWORKS.items():
        with torch.device(device):
            net, inputs = make(1, sizes)
        yield name, net.eval(), primref.torch.decompose(torch.export.export(net, inputs)), inputs


def seconds(device: str, call: Callable[[], Any]) -> float:
    wait = torch.get_device_module(device).synchronize
    wait()
    start = time.perf_counter()
    call()
    wait()
    return time.perf_counter() - start


def with_other_indices(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """So that no sort can be kept from one call to the next."""
    return tuple(
        x.clone() if x.is_floating_point() else x.flatten()[torch.randperm(x.numel(), device=x.device)].view(x.shape)
        for x in inputs
    )


def show_runner_times(device: str, sizes: Sizes, compiles: bool) -> list[float]:
    """Returns the ratio to the faster peer for each network."""
    peers = ["Eager", *["torch.compile"] * compiles]
    print(f"| Milliseconds | primref | {' | '.join(peers)} | × faster peer |\n|---|{'--:|' * (len(peers) + 2)}")
    ratios = []
    for name, net, program, inputs in exported_networks(device, sizes):
        runs = [primref.torch.Runner(program), net, *([torch.compile(net)] if compiles else [])]
        got, want = (run(*inputs) for run in runs[:2])
        if not (got - want).norm() <= 1e-4 * want.norm():
            sys.exit(f"{name}: the result differs from eager PyTorch's")
        turns = []
        for _ in range(TURNS):
            inputs = with_other_indices(inputs)
            turns.append([seconds(device, partial(run, *inputs)) for run in runs])
        ours, *theirs = (statistics.median(column[1:]) for column in zip(*turns, strict=True))
        ratios.append(min(theirs) / ours)
        print(
            f"| {name} | {' | '.join(f'{each * 1e3:.2f}' for each in (ours, *theirs))} | {ratios[-1]:.2f} |", flush=True
        )
    print(f"{statistics.geometric_mean(ratios):.2f}x the faster peer (geometric mean), worst row {min(ratios):.2f}x")
    return ratios


def first_results(device: str, sizes: Sizes) -> dict[str, float]:
    """The seconds from a lowered program to its first result."""

    def first_result(program: Any, inputs: tuple[Any, ...]) -> Any:
        return primref.torch.Runner(program)(*inputs)

    networks = exported_networks(device, sizes)
    return {name: seconds(device, partial(first_result, program, inputs)) for name, _, program, inputs in networks}


def show_first_results(device: str, sizes: Sizes) -> None:
    """Two new processes share a cache that starts empty. In each, the first network also loads NVIDIA's libraries."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            cold, warm = (pool.submit(first_results, device, sizes).result() for _ in range(2))
    print("| Seconds to a first result | Cold cache | Warm cache |\n|---|--:|--:|")
    for name in cold:
        print(f"| {name} | {cold[name]:.3f} | {warm[name]:.3f} |")
    print(f"The first results took at most {max(cold.values()):.2f} s cold and {max(warm.values()):.2f} s warm")
