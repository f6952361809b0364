"""Shows how the CPU backend's time and scratch memory follow the index dtype, the data's size and the table's size."""

import ctypes
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import primref
import torch
from cpu_timing import median_seconds, print_cells

aten = primref.ops.aten
ROWS, COUNT = 20_000, 100_000


def ids(rows: int, count: int, dtype: Any) -> Any:
    return torch.randint(rows, (count,), dtype=dtype)


def select_rows(rows: int, count: int, dtype: Any) -> Callable[[], Any]:
    return partial(aten.index_select.default, torch.ones(rows, 64), 0, ids(rows, count, dtype))


def add_rows(values: Any, rows: int, count: int, dtype: Any) -> Callable[[], Any]:
    table, source = torch.ones(rows, 64, dtype=values), torch.ones(count, 64, dtype=values)
    return partial(aten.index_add_.default, table, 0, ids(rows, count, dtype), source)


def add_elements(rows: int, count: int, dtype: Any) -> Callable[[], Any]:
    table, source = torch.ones(10 * rows), torch.ones(10 * count)
    return partial(aten.index_add_.default, table, 0, ids(len(table), len(source), dtype), source)


def sum_bags(rows: int, count: int, dtype: Any) -> Callable[[], Any]:
    offsets = torch.arange(0, count, 40, dtype=dtype)
    return partial(aten.embedding_bag.default, torch.ones(rows, 64), ids(rows, count, dtype), offsets)


def write_one_position(length: int) -> Callable[[], Any]:
    cache = torch.ones(8, 8, length, 128, dtype=torch.bfloat16)
    return partial(aten.index_copy_.default, cache, 2, torch.tensor([17]), cache[:, :, :1].clone())


CASES: dict[str, Callable[[int, int, Any], Callable[[], Any]]] = {
    "index_select rows": select_rows,
    "index_add_ rows": partial(add_rows, torch.float32),
    "index_add_ rows, bfloat16": partial(add_rows, torch.bfloat16),
    "index_add_ elements": add_elements,
    "embedding_bag": sum_bags,
}
SETTINGS = {
    "int64": (ROWS, COUNT, torch.int64),
    "int32": (ROWS, COUNT, torch.int32),
    "10× table": (10 * ROWS, COUNT, torch.int32),
    "10× all": (10 * ROWS, 10 * COUNT, torch.int32),
}


def peak_megabytes(call: Callable[[], Any]) -> float:
    """How far one call raises the resident memory, its result included. Needs Linux and glibc."""

    def peak() -> int:
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    primref.release_cache()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    _result = call()
    return (peak() - before) / 1024


def main() -> None:
    print_cells("Milliseconds / MiB allocated", list(SETTINGS))
    print_cells("-" * 32, ["-" * 12 + ":"] * len(SETTINGS))
    for name, make in CASES.items():
        calls = {setting: make(*sizes) for setting, sizes in SETTINGS.items()}
        seconds = median_seconds(calls)
        print_cells(name, [f"{seconds[key] * 1e3:.2f} / {peak_megabytes(call):.1f}" for key, call in calls.items()])
    print()
    for length, each in median_seconds({str(n): write_one_position(n) for n in (100, 1000, 10_000)}).items():
        print(f"Writing one position of a KV cache of {length} takes {each * 1e6:.1f} µs.")


if __name__ == "__main__":
    main()
