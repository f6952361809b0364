"""What the CPU benchmarks share: a clock and a table."""

import statistics
import time
from collections.abc import Callable
from typing import Any

TURNS = 7
SHORTEST_TURN = 0.02


def seconds_per_call(call: Callable[[], Any]) -> float:
    call()  # Untimed, so that the previous contender's threads go to sleep and its data leaves the cache.
    calls = 0
    start = time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SHORTEST_TURN:
        call()
        calls += 1
    return elapsed / calls


def median_seconds(calls: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """The calls take turns, so that a busy spell of the machine hits them all."""
    turns = [{name: seconds_per_call(call) for name, call in calls.items()} for _ in range(TURNS)]
    return {name: statistics.median(turn[name] for turn in turns) for name in calls}


def print_cells(name: str, cells: list[str]) -> None:
    print(f"| {name:32} |" + "".join(f" {cell:>13} |" for cell in cells), flush=True)
