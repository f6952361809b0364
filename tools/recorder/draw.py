"""Random tensors and arguments: mostly valid, now and then not."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch

FLOATS = [torch.float32, torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8]
DTYPES = [*FLOATS, *INTEGERS, torch.float32, torch.bool, torch.complex64, torch.complex128]


@dataclass
class Call:
    """`op` is "index_add" or "add.Tensor"."""

    op: str
    args: list[Any]
    kwargs: dict[str, Any] = field(default_factory=dict)
    rounds: bool = False


class Draw(random.Random):
    is_careful = False

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def slips(self) -> bool:
        """Whether to get this detail wrong."""
        return self.chance(0.04) and not self.is_careful

    @contextmanager
    def careful(self, applies: bool) -> Iterator[None]:
        """For calls that PyTorch does not check, such as many without elements."""
        self.is_careful = applies
        yield
        self.is_careful = False

    def dtype(self, like: Any = None) -> Any:
        return self.choice(DTYPES) if like is None or self.slips() else like

    def size(self) -> int:
        return self.choices([0, 1, 2, 3, 4], [1, 4, 7, 7, 3])[0]

    def shape(self, least: int = 0, most: int = 3) -> list[int]:
        return [self.size() for _ in range(self.randint(least, most))]

    def near(self, shape: Sequence[int]) -> list[int]:
        """The shape, unless it slips."""
        if not self.slips():
            return list(shape)
        return self.choice([[*shape, 1], list(shape[1:]), [size + self.randint(0, 1) for size in shape]])

    def narrower(self, shape: Sequence[int]) -> list[int]:
        """A shape that broadcasts to the given one."""
        kept = shape[self.randint(0, len(shape)) if self.chance(0.3) else 0 :]
        return self.near([1 if self.chance(0.2) else size for size in kept])

    def dim(self, rank: int) -> int:
        count = max(rank, 1)
        return self.choice([count, -count - 1]) if self.slips() else self.randrange(-count, count)

    def dims(self, rank: int) -> list[int]:
        chosen = self.sample(range(max(rank, 1)), self.randint(0, max(rank, 1)))
        return [dim - rank * self.randint(0, 1) for dim in chosen] + ([self.dim(rank)] if self.slips() else [])

    def number(self, dtype: Any = None) -> Any:
        if dtype is None or self.chance(0.15):
            return self.choice([0, 1, 2, -3, 300, 70000, 2.5, -0.5, True, False, math.inf, 1 + 2j, 2 + 0j])
        return self.element(dtype)

    def element(self, dtype: Any) -> Any:
        if dtype == torch.bool:
            return self.chance(0.5)
        if dtype.is_complex:
            return complex(self.randint(-6, 6) / 2, self.randint(-6, 6) / 2)
        return self.randint(-8, 8) / 2 if dtype.is_floating_point else self.randint(-6 if dtype.is_signed else 0, 6)

    def tensor(self, shape: Sequence[int], dtype: Any = None, specials: bool = False) -> Any:
        dtype = dtype or self.dtype()
        values = [self.element(dtype) for _ in range(math.prod(shape))]
        if specials and values and dtype.is_floating_point and self.chance(0.3):
            values[self.randrange(len(values))] = self.choice([math.nan, math.inf, -math.inf])
        return self.laid_out(torch.tensor(values, dtype=dtype).reshape(shape))

    def index(self, shape: Sequence[int], size: int, wraps: bool = False, distinct: bool = False) -> Any:
        """PyTorch leaves open which of two writes to one place wins, so a plain write needs `distinct` indices."""
        count = math.prod(shape)
        pool = range(max(size, count if distinct else 1))
        values = self.sample(pool, count) if distinct else self.choices(pool, k=count)
        values = [value - size if wraps and value < size and self.chance(0.3) else value for value in values]
        if values and self.slips():
            values[self.randrange(count)] = self.choice([size, -size - 1] + ([] if wraps else [-1]))
        dtype = (
            self.choice([torch.int16, torch.float32])
            if self.slips()
            else self.choice([torch.int64] * 2 + [torch.int32])
        )
        return self.laid_out(torch.tensor(values, dtype=dtype).reshape(shape), may_repeat=not distinct)

    def laid_out(self, tensor: Any, may_repeat: bool = True) -> Any:
        """The same shape, in any of the layouts that views give."""
        if tensor.dim() and self.chance(0.3):
            order = self.sample(range(tensor.dim()), tensor.dim())
            tensor = tensor.permute(order).contiguous().permute([order.index(dim) for dim in range(tensor.dim())])
        if tensor.dim() and self.chance(0.1):
            tensor = torch.empty_strided(tensor.shape, [2 * s for s in tensor.stride()], dtype=tensor.dtype).copy_(
                tensor
            )
        if tensor.numel() > 1 and may_repeat and self.chance(0.08):
            tensor = tensor.narrow(self.randrange(tensor.dim()), 0, 1).expand(tensor.shape)
        return tensor

    def target(self, shape: Sequence[int], dtype: Any = None) -> Any:
        """For an op that would write to an expanded tensor, with a result that depends on the order."""
        return self.laid_out(self.tensor(shape, dtype).contiguous(), may_repeat=False)


Generator = Callable[[Draw], Call]
