"""The elements of one operand, in each style. The style "" is that of the example."""

import math
from collections.abc import Callable

import torch

from .. import _core
from .domains import Domain, Kind

# A longer tensor repeats so many drawn values. It is a prime, so that rows still differ.
MOST_DRAWN = 524_287


class Source:
    """The random numbers for one operand. They leave PyTorch's global generator alone."""

    def __init__(self, seed: int, shape: tuple[int, ...], dtype: torch.dtype) -> None:
        self.seed, self.shape, self.dtype = seed, shape, dtype
        self.count = math.prod(shape)
        self.generator = torch.Generator().manual_seed(seed)
        self.row_shape = (*shape[:-1], 1) if shape else ()
        self.width = shape[-1] if shape else 1

    def uniform(self, shape: tuple[int, ...] | None = None) -> torch.Tensor:
        return torch.rand(self.shape if shape is None else shape, generator=self.generator, device="cpu")

    def integers(self, low: int, high: int, shape: tuple[int, ...] | None = None) -> torch.Tensor:
        return torch.randint(low, high, self.shape if shape is None else shape, generator=self.generator, device="cpu")

    def columns(self) -> torch.Tensor:
        return torch.arange(self.width, device="cpu").reshape(self.shape[-1:])

    def drawn(self, draw: Callable[[int], _core.Tensor]) -> torch.Tensor:
        values = torch.from_dlpack(draw(min(self.count, MOST_DRAWN)))
        return values.repeat(-(-self.count // len(values)))[: self.count].reshape(self.shape)

    def reals(self, style: str = "plain", exact_sums: bool = False) -> torch.Tensor:
        return self.drawn(lambda count: _core.draw_reals(self.seed, count, self.dtype, style, exact_sums))

    def left_padding(self) -> torch.Tensor:
        """True at the start of each row, and never in all of it."""
        return self.columns() < self.integers(0, self.width, self.row_shape)

    def like(self, example: torch.Tensor) -> torch.Tensor:
        """The example's own values; and where those look continuous, any between two neighbours."""
        if example.numel() == 0:
            return torch.ones(self.shape, device="cpu").to(self.dtype)
        values = example.flatten()[:: max(example.numel() // 4096, 1) | 1]
        if values.is_floating_point():
            values = values.double().sort().values
            if values.isfinite().all() and 2 * len(values.unique_consecutive()) > len(values) > 1:
                place = self.integers(0, len(values) - 1)
                return values[place].lerp(values[place + 1], self.uniform().double())
        return values[self.integers(0, len(values))]


# For each style: what a report says of an operand that has it, and how it is drawn.
REAL_STYLES: dict[str, tuple[str, Callable[[Source], torch.Tensor]]] = {
    "large": ("has large values", lambda draw: draw.reals("large")),
    "tiny": ("has tiny values", lambda draw: draw.reals("tiny")),
    "large mean": ("has a mean that is large beside its spread", lambda draw: draw.reals("large mean")),
    "plain": ("has values from -4 to 4", lambda draw: draw.reals()),
    "positive": ("has only positive values", lambda draw: draw.reals("positive", draw.seed % 2 == 0)),
    "round": ("has multiples of 0.5", lambda draw: draw.reals(exact_sums=True)),
    "duplicates": ("has runs of equal values", lambda draw: draw.reals("duplicates")),
    "zeros": (
        "has zeros, and rows of them",
        lambda draw: draw.reals() * ((draw.uniform() > 0.2) & (draw.uniform(draw.row_shape) > 0.3)),
    ),
    "negative": ("has only negative values", lambda draw: -draw.reals("large" if draw.seed % 2 else "plain").abs() - 1),
    "outliers": (
        "has a few large values",
        lambda draw: draw.reals().where(draw.uniform() > max(0.5 / draw.width, 1e-3) ** 0.8, draw.reals("large")),
    ),
    "column means": (
        "has a mean in each column",
        lambda draw: draw.reals() / 8 + 8 * draw.uniform(draw.shape[-1:]) - 4,
    ),
    "uneven rows": (
        "has rows of unlike scales",
        lambda draw: draw.reals() * 2.0 ** draw.integers(-8, 6, draw.row_shape),
    ),
    "minute": ("has values near 1e-6", lambda draw: draw.reals() * 2.0**-21),
    "huge": ("has values near 30,000", lambda draw: draw.reals() * 2.0**13),
}
LOGIT_STYLES: dict[str, tuple[str, Callable[[Source], torch.Tensor]]] = {
    "left padding": (
        "has rows that start with -inf",
        lambda draw: draw.reals().masked_fill(draw.left_padding(), -math.inf),
    ),
    "minus infinity": ("has some -inf", lambda draw: draw.reals("padded")),
}
MASK_STYLES: dict[str, tuple[str, Callable[[Source], torch.Tensor]]] = {
    "false rows": (
        "has rows that are all false",
        lambda draw: (draw.uniform() < 0.7) & (draw.uniform(draw.row_shape) > 0.3),
    ),
    "left-padded masks": ("has rows that start with false", lambda draw: ~draw.left_padding()),
    "right-padded masks": ("has rows that end with false", lambda draw: ~draw.left_padding().flip(-1)),
    "dense or sparse masks": (
        "has another share of true elements",
        lambda draw: draw.drawn(lambda count: _core.draw_mask(draw.seed, count)),
    ),
}
INTEGER_PHRASES = {
    "shuffled": "is in no order",
    "repeated indices": "has repeated values",
    "sentinels": "has a value that the reference treats apart",
    "negative indices": "has negative indices",
    "empty segments": "has equal neighbours",
    "large integers": "has large values",
}
PHRASES = {name: phrase for name, (phrase, _) in (REAL_STYLES | LOGIT_STYLES | MASK_STYLES).items()} | INTEGER_PHRASES


def styles_of(domain: Domain, span: range | None = None) -> list[str]:
    """Those that suit the domain, the likeliest to show a fault first. `span` is that of the example."""
    if domain.kind is Kind.INDICES:
        wraps = span is not None and span.start < 0
        return ["sentinels"] * bool(domain.sentinels) + ["repeated indices", "shuffled"] + ["negative indices"] * wraps
    return {
        Kind.REALS: [*REAL_STYLES],
        Kind.LOGITS: [*LOGIT_STYLES, *REAL_STYLES],
        Kind.MASK: [*MASK_STYLES],
        Kind.OFFSETS: ["empty segments"],
        Kind.INTEGERS: ["large integers"],
    }.get(domain.kind, [])


def draw_values(draw: Source, style: str, domain: Domain, example: torch.Tensor, span: range) -> torch.Tensor:
    if draw.count == 0:
        return torch.empty(draw.shape, dtype=draw.dtype, device="cpu")
    if domain.kind is Kind.INDICES:
        values = indices(draw, style, domain, example, span)
    elif domain.kind is Kind.OFFSETS:
        values = offsets(draw, style, span.stop)
    elif style == "large integers":
        limits = torch.iinfo(draw.dtype)
        reach = min(limits.max, 2 ** (10, 17, 40)[draw.seed % 3])
        values = draw.integers(max(limits.min, -reach - 1) if example.min() < 0 else 0, reach + 1)
    else:
        values = (REAL_STYLES | LOGIT_STYLES | MASK_STYLES)[style][1](draw) if style else draw.like(example)
    return values.to(draw.dtype).contiguous()


def indices(draw: Source, style: str, domain: Domain, example: torch.Tensor, span: range) -> torch.Tensor:
    low = max(span.start, 0)
    extent = max(min(span.stop, torch.iinfo(draw.dtype).max + 1) - low, 1)
    if style in ("repeated indices", "negative indices"):
        wraps = style == "negative indices" and span.start < 0
        return low + draw.drawn(lambda count: _core.draw_indices(draw.seed, count, extent, wraps))
    own = example.flatten().long()
    if not style and len(own) > 2 and (own.diff() == 1).all():
        values = torch.arange(draw.count, device="cpu") % extent
    elif draw.count <= extent and len(own.unique()) == len(own):
        values = torch.randperm(extent, generator=draw.generator, device="cpu")[: draw.count]
    else:
        values = draw.integers(0, extent).flatten()
    if not style and len(own) > 2 and (own.diff() >= 0).all():
        values = values.sort().values
    values = low + values.reshape(draw.shape)
    if style != "sentinels":
        return values
    share = (0.1, 0.5, 0.5, 0.9)[draw.seed % 4]
    sentinels = torch.tensor(domain.sentinels, device="cpu")[draw.integers(0, len(domain.sentinels))]
    return values.where(draw.uniform() > share, sentinels)


def offsets(draw: Source, style: str, total: int) -> torch.Tensor:
    inner = max(draw.count - 2, 0)
    if not style and inner < total:
        cuts = torch.randperm(total - 1, generator=draw.generator, device="cpu")[:inner] + 1
    else:
        cuts = draw.integers(0, total + 1, (inner // 2 + 1,))[draw.integers(0, inner // 2 + 1, (inner,))]
    ends = torch.tensor([0, total], device="cpu")
    return torch.cat([ends, cuts]).sort().values[-draw.count :].reshape(draw.shape)
