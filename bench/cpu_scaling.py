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

# The base is already larger than a last-level cache, so that growth shows the kernels and not the step to main memory.
ROWS, COUNT, WIDTH = 500_000, 500_000, 32


def ids(rows: int, count: int, dtype: Any) -> Any:
    return torch.randint(rows, (count,), dtype=dtype)


def select_rows(aten: Any, rows: int, count: int, dtype: Any) -> Callable[[], Any]:
    return partial(aten.index_select.default, torch.ones(rows, WIDTH), 0, ids(rows, count, dtype))


def add_rows(values: Any, aten: Any, rows: int, count: int, dtype: Any) -> Callable[[], Any]:
    table, source = torch.ones(rows, WIDTH, dtype=values), torch.ones(count, WIDTH, dtype=values)
    return partial(aten.index_add_.default, table, 0, ids(rows, count, dtype), source)


def add_elements(aten: Any, rows: int, count: int, dtype: Any) -> Callable[[], Any]:
    table, source = torch.ones(WIDTH * rows), torch.ones(4 * count)
    return partial(aten.index_add_.default, table, 0, ids(len(table), len(source), dtype), source)


def sum_bags(aten: Any, rows: int, count: int, dtype: Any) -> Callable[[], Any]:
    offsets = torch.arange(0, count, 40, dtype=dtype)
    return partial(aten.embedding_bag.default, torch.ones(rows, WIDTH), ids(rows, count, dtype), offsets)


def write_one_position(length: int) -> Callable[[], Any]:
    cache = torch.ones(8, 8, length, 128, dtype=torch.bfloat16)
    return partial(primref.ops.aten.index_copy_.default, cache, 2, torch.tensor([17]), cache[:, :, :1].clone())


CASES: dict[str, Callable[[Any, int, int, Any], Callable[[], Any]]] = {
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
    columns = [*SETTINGS, "growth", "eager's growth"]
    print_cells("Milliseconds / MiB allocated", columns)
    print_cells("-" * 32, ["-" * 12 + ":"] * len(columns))
    for name, make in CASES.items():
        calls = {setting: make(primref.ops.aten, *sizes) for setting, sizes in SETTINGS.items()}
        ours = median_seconds(calls)
        cells = [f"{ours[key] * 1e3:.2f} / {peak_megabytes(call):.1f}" for key, call in calls.items()]
        eager = median_seconds({key: make(torch.ops.aten, *SETTINGS[key]) for key in ("int32", "10× all")})
        print_cells(name, cells + [f"{seconds['10× all'] / seconds['int32']:.1f}" for seconds in (ours, eager)])
    print()
    for length, each in median_seconds({str(n): write_one_position(n) for n in (100, 1000, 10_000)}).items():
        print(f"Writing one position of a KV cache of {length} takes {each * 1e6:.1f} µs.")


if __name__ == "__main__":
    main()
