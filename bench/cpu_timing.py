"""What the CPU benchmarks share: a clock and a table."""

import os
import statistics
import time
from collections.abc import Callable
from typing import Any

TURNS = 5
SHORTEST_TURN = 0.02
LONG_CALL = 0.1


def now() -> float:
    """On one core, the process's own time, which leaves out that of other processes."""
    return time.process_time() if len(os.sched_getaffinity(0)) == 1 else time.perf_counter()


def seconds_per_call(call: Callable[[], Any]) -> float:
    # During the first call, the previous contender's threads go to sleep and its data leaves the cache.
    start = now()
    call()
    if (elapsed := now() - start) > LONG_CALL:
        return elapsed
    calls = 0
    start = now()
    while (elapsed := now() - start) < SHORTEST_TURN:
        call()
        calls += 1
    return elapsed / calls


def median_seconds(calls: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """The calls take turns, so that a busy spell of the machine hits them all."""
    turns = [{name: seconds_per_call(call) for name, call in calls.items()} for _ in range(TURNS)]
    return {name: statistics.median(turn[name] for turn in turns) for name in calls}


def print_cells(name: str, cells: list[str]) -> None:
    print(f"| {name:32} |" + "".join(f" {cell:>13} |" for cell in cells), flush=True)
