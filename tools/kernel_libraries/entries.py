"""What a library's table of kernels is written with."""

from collections.abc import Callable
from typing import Any

import torch
from triton_setup import device

# Triton's interpreter has no arithmetic in bfloat16.
FLOATS = (torch.float32, torch.float16, *([torch.bfloat16] if device == "cuda" else []))


class Entry:
    """The arguments of `primref.testing.check`. In `example`, a list stands for random values of that shape."""

    def __init__(
        self, kernel: Callable[..., Any], reference: Callable[..., Any], *example: Any, **options: Any
    ) -> None:
        self.kernel, self.reference, self.example = kernel, reference, example
        self.options = {"dtypes": FLOATS} | options

    def arguments(self) -> tuple[Any, ...]:
        generator = torch.Generator().manual_seed(0)
        made = [torch.randn(x, generator=generator) if isinstance(x, list) else x for x in self.example]
        return tuple(x.to(device).requires_grad_(x.requires_grad) if torch.is_tensor(x) else x for x in made)


def labels(count: int, classes: int) -> torch.Tensor:
    return torch.randint(classes, (count,), generator=torch.Generator().manual_seed(1))


def learned(*shape: int) -> torch.Tensor:
    """If any argument is made so, only those get gradients."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).requires_grad_()


def rms_normed(x: torch.Tensor, eps: float = 1e-6) -> torch.Tensor:
    return torch.nn.functional.rms_norm(x, x.shape[-1:], eps=eps)


def rotated(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    """The tables are half as wide as `x`."""
    first, second = x.unflatten(-1, (2, -1)).unbind(-2)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)
