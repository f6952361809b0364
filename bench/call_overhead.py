"""What a small op costs from Python, through `primref.ops` and through `torch.ops`, turn by turn in one process."""

import statistics
import timeit
from functools import partial
from operator import attrgetter

import primref
import torch

CALLS_A_TURN = 2000
TURNS = 31


def main() -> None:
    x, at = torch.randn(8, 4), torch.tensor([1, 5, 2])
    rows = torch.randn(3, 4)
    calls = {
        "index_select.default": (x, 0, at),
        "index.Tensor": (x, [at]),
        "index_add_.default": (x, 0, at, rows),
        "index_put_.default": (x, [at], rows),
        "gather.default": (x, 0, at[:, None].repeat(1, 4)),
        "embedding.default": (x, at),
    }
    print(f"{'op':24}{'torch.ops':>12}{'primref.ops':>14}{'ratio':>8}")
    for name, args in calls.items():
        pair = [partial(attrgetter(name)(library.ops.aten), *args) for library in (torch, primref)]
        turns = [[timeit.timeit(call, number=CALLS_A_TURN) / CALLS_A_TURN * 1e6 for call in pair] for _ in range(TURNS)]
        theirs, ours = (statistics.median(column) for column in zip(*turns, strict=True))
        print(f"{name:24}{theirs:9.2f} µs{ours:11.2f} µs{statistics.median(b / a for a, b in turns):8.2f}")


if __name__ == "__main__":
    main()
