"""Checks of a backend at sizes that no recorded case has. Each returns how much it checked, and of what."""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import primref
import torch
from device import DEVICE, IS_GPU, Tally, error_of, run_named, setting, sized

aten = primref.ops.aten
Call = tuple[Any, ...]


def ids(rows: int, *shape: int, dtype: torch.dtype = torch.int64) -> torch.Tensor:
    """Skewed, so that some rows are hot and some are never named."""
    return (torch.rand(shape, dtype=torch.float64) ** 6 * rows).to(dtype)


def calls(values: Callable[..., torch.Tensor], rows: int, count: int, width: int) -> Iterator[Call]:
    rows, count = sized(rows), sized(count)
    table, source, at = values(rows, width), values(count, width), ids(rows, count)
    narrow, each = at.int(), ids(rows, count, width)
    yield aten.index_select.default, table, 0, narrow
    yield aten.index_select.default, table.T.contiguous(), 1, at
    yield aten.gather.default, table, 0, each
    yield aten.index.Tensor, table, [narrow - rows, ids(width, count)]
    yield aten.index.Tensor, source, [torch.rand(count, width) < 0.4]
    yield aten.nonzero.default, source
    yield aten.index_add_.default, table, 0, narrow, source
    yield aten.index_add_.default, table.T.contiguous(), 1, at, source.T.contiguous()
    yield aten.index_put_.default, table, [at], source
    yield aten.scatter_add_.default, table, 0, each, source
    yield aten.masked_scatter_.default, source, torch.rand(count, width) < 0.4, values(count, width)
    if not table.is_complex():
        yield aten.scatter_reduce_.two, table, 0, at[:, None].expand(count, width), source, "amax"
        yield aten.scatter_reduce_.two, table, 0, each, source, "amin"
    if table.is_floating_point():
        offsets = torch.cat([torch.zeros(1, dtype=torch.int64), ids(count, sized(500)).sort().values])
        yield aten.embedding_bag.default, table, at, offsets, False, 0
        yield aten.embedding_bag.default, table, at, offsets, False, 2
        yield aten.embedding_dense_backward.default, source, at, rows, 1, False


def copied(value: Any, device: str) -> Any:
    """A copy with the same strides."""
    if isinstance(value, list):
        return [copied(item, device) for item in value]
    if not isinstance(value, torch.Tensor):
        return value
    memory = value.as_strided([value.untyped_storage().nbytes() // value.itemsize], [1], 0).to(device, copy=True)
    return memory.as_strided(value.shape, value.stride(), value.storage_offset())


def results_on(device: str, call: Call) -> list[torch.Tensor]:
    results = call[0](*copied(list(call[1:]), device))
    return [torch.from_dlpack(result).cpu() for result in (results if isinstance(results, tuple) else [results])]


def agree(a: list[torch.Tensor], b: list[torch.Tensor]) -> bool:
    return all(x.dtype == y.dtype and torch.equal(x, y) for x, y in zip(a, b, strict=True))


def whole_numbers(dtype: torch.dtype) -> Callable[..., torch.Tensor]:
    """Their sums are exact in any order, so one lost or repeated term shows."""
    return lambda *shape: torch.randint(-4, 5, shape).to(dtype)


def against_cpu() -> Tally:
    dtypes = [
        torch.float32,
        torch.bfloat16,
        torch.float16,
        torch.float64,
        torch.int8,
        torch.int32,
        torch.int64,
        torch.complex64,
    ]
    shapes = [(50, 300_001, 1), (40_000, 9001, 24), (700, 30_011, 7)]
    count = 0
    for (dtype, atomics), shape in itertools.product([*((d, False) for d in dtypes), (torch.float32, True)], shapes):
        with setting("atomics", atomics):
            for call in calls(whole_numbers(dtype), *shape):
                assert agree(results_on(DEVICE, call), results_on("cpu", call)), (call[0].name, dtype, atomics, shape)
                count += 1
    return count, "calls give exactly what the cpu backend gives"


def repeats() -> Tally:
    count = 0
    for shape in [(100, 3_000_000, 1), (20_000, 100_000, 32)]:
        for call in calls(lambda *sizes: torch.randn(sizes), *shape):
            first = results_on(DEVICE, call)
            assert all(agree(first, results_on(DEVICE, call)) for _ in range(4)), (call[0].name, shape)
            count += 1
    return count, "calls give the same bits five times"


def extremes() -> Tally:
    """Atomics race here, among zeros of both signs, infinities and NaNs."""
    specials = torch.tensor([-torch.nan, torch.nan, -torch.inf, torch.inf, -1.0, 1.0, -0.0, 0.0])
    table, source = (specials[torch.randint(8, (sized(rows), 8))] for rows in (100_000, 200_000))
    reductions = ["amax", "amin"]
    for reduce in reductions:
        call = aten.scatter_reduce_.two, table, 0, torch.randint(len(table), source.shape), source, reduce
        [first] = results_on(DEVICE, call)
        torch.testing.assert_close(first, results_on("cpu", call)[0], rtol=0, atol=0, equal_nan=True)
        assert all(
            torch.equal(first.view(torch.int32), results_on(DEVICE, call)[0].view(torch.int32)) for _ in range(9)
        )
    return len(reductions), "reductions of special values match the cpu backend, with the same bits ten times"


def bad_indices() -> Tally:
    count, bad = sized(200_000), sized(123_456)
    table, source = torch.randn(1000, 64, device=DEVICE), torch.randn(count, 64, device=DEVICE)
    before, at = table.clone(), ids(1000, count).to(DEVICE)
    at[bad] = 1000
    attempts: list[Callable[[], object]] = [
        lambda: aten.index_select.default(table, 0, at),
        lambda: aten.index_add_.default(table, 0, at, source),
        lambda: aten.index_copy_.default(table, 0, at, source),
        lambda: aten.index_put_.default(table, [at], source[0]),
        lambda: aten.embedding_bag.default(table, at, at[:1] * 0),
    ]
    message = f"[{bad}] is 1000, outside"
    for attempt in attempts:
        assert message in error_of(attempt), error_of(attempt)
        if IS_GPU:
            with setting("defer_errors"):
                attempt()
            assert message in error_of(primref.cuda.report_errors)
        assert torch.equal(table, before)
    assert torch.equal(torch.from_dlpack(aten.index_select.default(table, 0, at[:9])), table[at[:9]])
    return len(attempts), "ops name the bad index, write nothing, and leave the device usable"


def on_own_stream(value: int) -> bool:
    """The input is made late on one stream, and the result is read at once on another."""
    module = torch.get_device_module(DEVICE)
    producer, consumer = module.Stream(), module.Stream()
    with module.stream(producer):
        table, at = torch.zeros(1000, 256, device=DEVICE), torch.arange(sized(100_000), device=DEVICE) % 1000
        if IS_GPU:
            torch.cuda._sleep(100_000_000)
        result = aten.index_select.default(table.fill_(value), 0, at)
    with module.stream(consumer):
        return bool((torch.from_dlpack(result) == value).all())


def streams() -> Tally:
    # Deferred, the host never waits, so only the streams keep the order.
    with setting("defer_errors"), ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(on_own_stream, range(1, 17)))
    assert all(outcomes)
    if IS_GPU:
        primref.cuda.report_errors()
    return len(outcomes), "calls from 4 threads follow their own streams, and hand results to other streams"


def huge_tensors() -> Tally:
    table = torch.randint(0, 100, (sized(2**32 // 1001 + 999), 1001), dtype=torch.uint8, device=DEVICE)
    at = torch.tensor([len(table) - 1, 5, len(table) // 2 + 7, len(table) - 1], dtype=torch.int32, device=DEVICE)
    rows = table[at]
    assert torch.equal(torch.from_dlpack(aten.index_select.default(table, 0, at)), rows)
    aten.index_add_.default(table, 0, at, torch.ones_like(rows))
    assert torch.equal(table[at], rows + torch.tensor([[2], [1], [1], [2]], dtype=torch.uint8, device=DEVICE))
    mask = torch.zeros(table.numel(), dtype=torch.bool, device=DEVICE)
    mask[3] = mask[-2] = True
    assert torch.from_dlpack(aten.nonzero.default(mask)).tolist() == [[3], [len(mask) - 2]]
    if IS_GPU:
        primref.cuda.release_memory()
    return 3, f"ops are right on {table.numel():,} elements"


if __name__ == "__main__":
    run_named(against_cpu, repeats, extremes, bad_indices, streams, huge_tensors)
