"""A recipe says how an input differs from the example. A case is the input itself."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch

from .domains import Domain, Kind
from .layouts import LAYOUTS, Placement, own_placement, placement
from .memory import dtype_name
from .sizes import Sizes, SizeSpace
from .subject import Subject, has_gradient
from .values import PHRASES, Source, draw_values

REUSED, OVERLAPPED, TWICE, AFTER = "reused memory", "overlapping calls", "second backward", "another call"
# What else happens around the call that is judged.
HISTORIES = {
    REUSED: "an earlier call had the same shapes and memory, with other values",
    OVERLAPPED: "a second call comes before the first one's results are used",
    TWICE: "the backward pass runs a second time",
    AFTER: "a call with another input came before",
}


@dataclass(frozen=True)
class Recipe:
    """Operands go by number: the subject's tensors, and then the upstream gradient of each result."""

    sizes: Sizes
    dtype: torch.dtype | None
    styles: Mapping[int, str] = field(default_factory=dict)
    layouts: Mapping[int, str] = field(default_factory=dict)
    # The arguments that need no gradient, and the results that get none.
    frozen: frozenset[int] = frozenset()
    history: str = ""
    # With 0, an operand that has the example's shape and no style has the example's values.
    seed: int = 0
    # The call that comes before, for the history AFTER.
    earlier: "Recipe | None" = None


@dataclass
class Case:
    recipe: Recipe
    # Contiguous, on the host. An upstream gradient joins them once the reference has given its shape.
    values: dict[int, torch.Tensor]
    # The other call of its history.
    other: "Case | None" = None


class Trait(NamedTuple):
    """One way in which a recipe differs from the example. `key` is the same in every recipe."""

    key: tuple[Any, ...]
    phrase: str
    without: Callable[[Recipe], Recipe | None]


def without_entry(part: str, operand: int, recipe: Recipe) -> Recipe:
    kept: Any = {key: value for key, value in getattr(recipe, part).items() if key != operand}
    return replace(recipe, **{part: kept})


class Inputs:
    """All the inputs that can be drawn for a subject."""

    def __init__(
        self,
        subject: Subject,
        space: SizeSpace,
        domains: list[Domain],
        dtypes: Sequence[torch.dtype] | None,
        prepare: Callable[..., Any] | None,
    ) -> None:
        self.subject, self.space, self.domains, self.prepare = subject, space, domains, prepare
        floats = [x.dtype for x in subject.examples if x.is_floating_point() and has_gradient(x.dtype)]
        self.example_dtype = floats[0] if floats else None
        if dtypes is not None and not floats:
            raise ValueError("dtypes replace the example's float dtype, and it has none")
        self.dtypes: list[torch.dtype | None] = list(dict.fromkeys(dtypes or [self.example_dtype]))
        self.argument_count = len(subject.examples)
        self.names = list(subject.names)
        # Something with each operand's layout in the example.
        self.models = list(subject.originals)

    @property
    def example(self) -> Recipe:
        return Recipe(self.space.example, self.example_dtype if self.example_dtype in self.dtypes else self.dtypes[0])

    def add_upstream_gradient(self, name: str, result: torch.Tensor) -> None:
        self.names.append(name)
        self.models.append(torch.empty(result.shape, dtype=result.dtype, device="meta"))
        self.domains.append(Domain(Kind.OPAQUE if result.is_complex() else Kind.REALS))

    def span(self, operand: int, sizes: Sizes) -> range:
        domain = self.domains[operand]
        return domain.span(self.space, sizes) if domain.limits else range(0)

    def holds(self, operand: int, values: torch.Tensor, sizes: Sizes) -> bool:
        """Whether these are values that could have been drawn."""
        domain, span = self.domains[operand], self.span(operand, sizes)
        if domain.kind is Kind.OFFSETS:
            flat = values.flatten()
            return bool(len(flat) > 1 and flat[0] == 0 and flat[-1] == span.stop and (flat.diff() >= 0).all())
        return domain.kind is not Kind.INDICES or all(
            x in span or x in domain.sentinels for x in values.unique().tolist()
        )

    def draw(self, recipe: Recipe, operand: int, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        style = recipe.styles.get(operand, "")
        source = Source((recipe.seed * 1009 + operand) % 2**63, shape, dtype)
        if operand >= self.argument_count:
            example = torch.randn(256, dtype=dtype, generator=source.generator, device="cpu")
        else:
            example = self.subject.examples[operand]
        if operand < self.argument_count and not style and recipe.seed == 0 and recipe.sizes == self.space.example:
            values = example.to(dtype, copy=True)
        else:
            values = draw_values(source, style, self.domains[operand], example, self.span(operand, recipe.sizes))
        if recipe.layouts.get(operand) == "expanded":
            values = values[:1].expand(shape).contiguous()
        return values

    def case(self, recipe: Recipe) -> Case:
        dtypes = [recipe.dtype if x.dtype == self.example_dtype else x.dtype for x in self.subject.examples]
        shapes = self.space.shapes(recipe.sizes)
        values = [self.draw(recipe, operand, *kind) for operand, kind in enumerate(zip(shapes, dtypes, strict=True))]
        if self.prepare is not None and recipe != self.example:
            values[: len(self.subject.places)] = self.prepared(self.prepare, values)
        other = None
        if recipe.history in (REUSED, OVERLAPPED):
            other = self.case(replace(recipe, history="", seed=recipe.seed + 1))
        elif recipe.earlier is not None:
            other = self.case(recipe.earlier)
        return Case(recipe, dict(enumerate(values)), other)

    def prepared(self, prepare: Callable[..., Any], values: list[torch.Tensor]) -> list[torch.Tensor]:
        leaves = torch.utils._pytree.tree_leaves(prepare(*self.subject.arguments(values)))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        drawn = values[: len(self.subject.places)]
        if [x.shape for x in tensors] != [x.shape for x in drawn]:
            raise ValueError(
                f"prepare must return every argument in its shape: it got {[list(x.shape) for x in drawn]}, "
                f"and returned {[list(x.shape) for x in tensors]}"
            )
        return [new.detach().to("cpu", old.dtype).contiguous() for new, old in zip(tensors, drawn, strict=True)]

    def placement(self, case: Case, operand: int) -> Placement:
        values, model = case.values[operand], self.models[operand]
        layout = case.recipe.layouts.get(operand, "")
        if layout == "expanded" and not (values == values[:1]).all():
            layout = ""  # `prepare` or the shrinker has changed them.
        if not layout and values.shape == model.shape and 0 not in model.stride():
            return own_placement(model)
        return placement(layout, tuple(values.shape), model, operand)

    def traits(self, recipe: Recipe) -> list[Trait]:
        """All but the sizes."""
        traits = []
        if recipe.history:
            plain = functools.partial(replace, history="", earlier=None)
            traits.append(Trait(("history", recipe.history), HISTORIES[recipe.history], plain))
        for operand in sorted(recipe.frozen):
            phrase = "needs no gradient" if operand < self.argument_count else "is absent"
            thawed = functools.partial(lambda i, old: replace(old, frozen=old.frozen - {i}), operand)
            traits.append(Trait(("frozen", operand), f"{self.names[operand]} {phrase}", thawed))
        for operand, layout in recipe.layouts.items():
            phrase = f"{self.names[operand]} {LAYOUTS[layout][0]}"
            traits.append(
                Trait(("layout", operand, layout), phrase, functools.partial(without_entry, "layouts", operand))
            )
        for operand, style in recipe.styles.items():
            phrase = f"{self.names[operand]} {PHRASES[style]}"
            traits.append(Trait(("style", operand, style), phrase, functools.partial(without_entry, "styles", operand)))
        if recipe.dtype != self.example.dtype:
            usual = functools.partial(replace, dtype=self.example.dtype)
            traits.append(Trait(("dtype", recipe.dtype), f"the dtype is {dtype_name(recipe.dtype)}", usual))
        return traits

    def resized(self, recipe: Recipe, symbol: str, size: int) -> Recipe | None:
        """With that size or a near one, and with the sizes that have to follow."""
        sizes = self.space.solve({**recipe.sizes, symbol: size}, keep=[symbol])
        return None if sizes is None or sizes == recipe.sizes else replace(recipe, sizes=sizes)
