"""Checks that need a GPU. The arguments name the ones to run."""

import itertools
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import primref
import torch

aten = primref.ops.aten
Call = tuple[Any, ...]


def ids(rows: int, *shape: int, dtype: torch.dtype = torch.int64) -> torch.Tensor:
    """Skewed, so that some rows are hot and some are never named."""
    return (torch.rand(shape, dtype=torch.float64) ** 6 * rows).to(dtype)


def calls(values: Callable[..., torch.Tensor], rows: int, count: int, width: int) -> Iterator[Call]:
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
        offsets = torch.cat([torch.zeros(1, dtype=torch.int64), ids(count, 500).sort().values])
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


def error_of(work: Callable[[], object]) -> str:
    try:
        work()
    except (IndexError, RuntimeError) as error:
        return str(error)
    return "no error"


def machine() -> str:
    return f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, primref {primref.__version__}"


def against_cpu() -> str:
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
        primref.cuda.configure(atomics=atomics)
        for call in calls(whole_numbers(dtype), *shape):
            assert agree(results_on("cuda", call), results_on("cpu", call)), (call[0].name, dtype, atomics, shape)
            count += 1
    primref.cuda.configure(atomics=False)
    return f"{count} calls give exactly what the cpu backend gives"


def repeats() -> str:
    count = 0
    for shape in [(100, 3_000_000, 1), (20_000, 100_000, 32)]:
        for call in calls(lambda *sizes: torch.randn(sizes), *shape):
            first = results_on("cuda", call)
            assert all(agree(first, results_on("cuda", call)) for _ in range(4)), (call[0].name, shape)
            count += 1
    return f"{count} calls give the same bits five times"


def extremes() -> str:
    """Atomics race here, among zeros of both signs, infinities and NaNs."""
    specials = torch.tensor([-torch.nan, torch.nan, -torch.inf, torch.inf, -1.0, 1.0, -0.0, 0.0])
    table, source = (specials[torch.randint(8, (rows, 8))] for rows in (100_000, 200_000))
    for reduce in ("amax", "amin"):
        call = aten.scatter_reduce_.two, table, 0, torch.randint(100_000, (200_000, 8)), source, reduce
        [first] = results_on("cuda", call)
        torch.testing.assert_close(first, results_on("cpu", call)[0], rtol=0, atol=0, equal_nan=True)
        assert all(
            torch.equal(first.view(torch.int32), results_on("cuda", call)[0].view(torch.int32)) for _ in range(9)
        )
    return "amax and amin of special values match the cpu backend, with the same bits ten times"


def bad_indices() -> str:
    table, source = torch.randn(1000, 64, device="cuda"), torch.randn(200_000, 64, device="cuda")
    before, at = table.clone(), ids(1000, 200_000).cuda()
    at[123_456] = 1000
    attempts: list[Callable[[], object]] = [
        lambda: aten.index_select.default(table, 0, at),
        lambda: aten.index_add_.default(table, 0, at, source),
        lambda: aten.index_copy_.default(table, 0, at, source),
        lambda: aten.index_put_.default(table, [at], source[0]),
        lambda: aten.embedding_bag.default(table, at, at[:1] * 0),
    ]
    for attempt in attempts:
        assert "[123456] is 1000, outside" in error_of(attempt), error_of(attempt)
        primref.cuda.configure(defer_errors=True)
        attempt()
        primref.cuda.configure(defer_errors=False)
        assert "[123456] is 1000, outside" in error_of(primref.cuda.report_errors)
        assert torch.equal(table, before)
    assert torch.equal(torch.from_dlpack(aten.index_select.default(table, 0, at[:9])), table[at[:9]])
    return f"{len(attempts)} ops name the bad index, at once and deferred, write nothing, and leave the context usable"


def on_own_stream(value: int) -> bool:
    """The input is made late on one stream, and the result is read at once on another."""
    producer, consumer = torch.cuda.Stream(), torch.cuda.Stream()
    with torch.cuda.stream(producer):
        table, at = torch.zeros(1000, 256, device="cuda"), torch.arange(100_000, device="cuda") % 1000
        torch.cuda._sleep(100_000_000)
        result = aten.index_select.default(table.fill_(value), 0, at)
    with torch.cuda.stream(consumer):
        return bool((torch.from_dlpack(result) == value).all())


def streams() -> str:
    # Deferred, the host never waits, so only the streams keep the order.
    primref.cuda.configure(defer_errors=True)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(on_own_stream, range(1, 17)))
    primref.cuda.configure(defer_errors=False)
    primref.cuda.report_errors()
    return "4 threads follow their own streams, and hand results to other streams"


def huge_tensors() -> str:
    table = torch.randint(0, 100, (2**32 // 1001 + 999, 1001), dtype=torch.uint8, device="cuda")
    at = torch.tensor([len(table) - 1, 5, len(table) // 2 + 7, len(table) - 1], dtype=torch.int32, device="cuda")
    rows = table[at]
    assert torch.equal(torch.from_dlpack(aten.index_select.default(table, 0, at)), rows)
    aten.index_add_.default(table, 0, at, torch.ones_like(rows))
    assert torch.equal(table[at], rows + torch.tensor([[2], [1], [1], [2]], dtype=torch.uint8, device="cuda"))
    mask = torch.zeros(table.numel(), dtype=torch.bool, device="cuda")
    mask[3] = mask[-2] = True
    assert torch.from_dlpack(aten.nonzero.default(mask)).tolist() == [[3], [len(mask) - 2]]
    primref.cuda.release_memory()
    return "offsets beyond 2^32 are right"


def host_fallback() -> str:
    x = torch.randint(-4, 5, (8, 8), device="cuda").float()
    assert "no kernel for aten.mm" in error_of(lambda: aten.mm.default(x, x)), error_of(lambda: aten.mm.default(x, x))
    primref.cuda.configure(host_fallback=True)
    assert torch.equal(torch.from_dlpack(aten.mm.default(x, x)), x @ x)
    primref.cuda.configure(host_fallback=False)
    return "an op without a kernel is named, or runs on the host"


if __name__ == "__main__":
    torch.manual_seed(0)
    for name in sys.argv[1:]:
        print(f"{name}: {globals()[name]()}")
