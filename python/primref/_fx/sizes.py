"""Symbolic sizes, from SymPy to the export schema's text and back. Each distinct one is converted once."""

import functools
import math
from typing import Any

import sympy
import torch

from . import private

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def plain_float(number: float) -> float | str:
    """JSON has no infinity and no NaN."""
    return (
        number if math.isfinite(number) else "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"
    )


@functools.lru_cache(maxsize=4096)
def text_of(expression: Any) -> str:
    """What `sympy.srepr` gives, without its slow sorting of terms."""
    if not expression.args:
        return str(sympy.srepr(expression))
    return f"{type(expression).__name__}({', '.join(map(text_of, expression.args))})"


def described_number(number: Any) -> dict[str, Any]:
    if isinstance(number, SYMBOLIC):
        expression = number.node.expr
        if expression.free_symbols:
            hint = number.node.hint if isinstance(number, torch.SymInt) else None
            return {
                "as_expr": {"expr_str": text_of(expression), "hint": None if hint is None else {"as_int": int(hint)}}
            }
        number = (int if isinstance(number, torch.SymInt) else float if isinstance(number, torch.SymFloat) else bool)(
            expression
        )
    if isinstance(number, float):
        return {"as_float": plain_float(number)}
    return {"as_bool" if isinstance(number, bool) else "as_int": number}


def described_range(bounds: Any) -> dict[str, int | None]:
    def end(bound: Any, rounded: Any) -> int | None:
        return None if bound in (private.int_oo, -private.int_oo, sympy.oo, -sympy.oo) else int(rounded(bound))

    return {"min_val": end(bounds.lower, math.ceil), "max_val": end(bounds.upper, math.floor)}


class SizeMaker:
    """Makes the numbers and the fake tensors of one program, as loading it from an archive would."""

    def __init__(self, ranges: dict[str, Any], examples: dict[str, int]) -> None:
        self.environment = private.ShapeEnv(assume_static_by_default=True)
        self.mode = private.FakeTensorMode(allow_non_fake_inputs=True, shape_env=self.environment)
        self.ranges = {name: self.range_of(bounds) for name, bounds in ranges.items()}
        self.examples = examples
        self.symbols: dict[str, sympy.Symbol] = {}
        self.unbound: set[sympy.Symbol] = set()
        self.numbers: dict[str, Any] = {}
        self.layouts: dict[tuple[Any, ...], torch.Tensor] = {}
        self.names = {name: self.cached(function) for name, function in self.functions().items()}
        self.names |= {"Symbol": self.symbol, "oo": sympy.oo, "__builtins__": {}}

    @staticmethod
    def functions() -> dict[str, Any]:
        own = "Integer Float Add Mul Equality Unequality GreaterThan StrictGreaterThan LessThan StrictLessThan Not"
        torchs = "FloatTrueDiv FloorDiv PythonMod PowByNatural FloatPow LShift RShift Min Max"
        conversions = "ToFloat TruncToInt FloorToInt CeilToInt RoundToInt"
        homes = {own: sympy, torchs: private.size_functions, conversions: private.size_functions}
        return {name: getattr(home, name) for names, home in homes.items() for name in names.split()}

    @staticmethod
    def cached(function: Any) -> Any:
        return functools.cache(lambda *operands, **options: function(*operands, **options))

    @staticmethod
    def range_of(bounds: dict[str, int | None]) -> Any:
        low, high = bounds["min_val"], bounds["max_val"]
        return private.ValueRanges(-private.int_oo if low is None else low, private.int_oo if high is None else high)

    def symbol(self, name: str, **assumptions: bool) -> sympy.Symbol:
        if name in self.symbols:
            return self.symbols[name]
        symbol = self.symbols[name] = sympy.Symbol(name, **assumptions)
        bounds = self.ranges.get(name)
        if name.startswith(("u", "zuf")):
            self.unbound.add(symbol)
            counter = "unbacked_symint_counter" if symbol.is_integer else "unbacked_symfloat_counter"
            setattr(self.environment, counter, max(getattr(self.environment, counter), int(name.lstrip("zuf")) + 1))
        else:
            # A symbol that stands for a long expression may have no example.
            example = self.examples.get(name, 2 if bounds is None else int(min(max(2, bounds.lower), bounds.upper)))
            private.set_example(self.environment, symbol, example)
            # PyTorch traces as if such a size were never 0 or 1.
            if bounds is not None and example >= 2 and 0 <= bounds.lower < 2 <= bounds.upper:
                bounds = private.ValueRanges(2, bounds.upper)
        if bounds is not None:
            bounds = bounds if symbol.is_integer else private.ValueRanges.unknown()
            self.environment.constrain_symbol_range(symbol, bounds.lower, bounds.upper)
        return symbol

    def number(self, described: dict[str, Any], kind: str = "int") -> Any:
        ((form, content),) = described.items()
        if form != "as_expr":
            return float(content) if form == "as_float" else content
        text = content["expr_str"]
        if text not in self.numbers:
            hint = content["hint"] and self.number(content["hint"])
            if hint is not None and text.startswith("Symbol('"):
                self.examples.setdefault(text.split("'")[1], hint)
            # The text comes from primref's writer, and holds only the names above, numbers and checked symbols.
            expression = eval(text, self.names)
            make = getattr(self.environment, f"create_sym{kind}node")
            self.numbers[text] = make(sympy.sympify(expression)) if kind == "bool" else make(expression, hint=hint)
        return self.numbers[text]

    def tensor(self, meta: dict[str, Any], dtype: torch.dtype, device: torch.device, is_input: bool) -> torch.Tensor:
        try:
            shape = [size["as_int"] for size in meta["sizes"]]
            strides = [stride["as_int"] for stride in meta["strides"]]
            layout = torch.empty_strided(shape, strides, dtype=dtype, device="meta")
        except KeyError:
            # PyTorch takes a millisecond for a symbolic layout, so equal intermediate values share one.
            key = (dtype, str(meta["sizes"]), str(meta["strides"]))
            if is_input or key not in self.layouts:
                shape, strides = (list(map(self.number, meta[part])) for part in ("sizes", "strides"))
                layout = torch.empty_strided(shape, strides, dtype=dtype, device="meta")
                if not is_input:
                    self.layouts[key] = layout
            layout = layout if is_input else self.layouts[key]
        fake: torch.Tensor = private.FakeTensor(self.mode, layout.requires_grad_(meta["requires_grad"]), device)
        return fake

    def bindings_in(self, value: Any, path: tuple[Any, ...] = ()) -> dict[sympy.Symbol, tuple[Any, ...]]:
        """Where in a node's value each symbol is that depends on data and that no earlier node has."""
        found: dict[sympy.Symbol, tuple[Any, ...]] = {}
        if isinstance(value, torch.Tensor):
            return self.bindings_in(value.size(), (*path, private.CallMethodKey("size")))
        if isinstance(value, tuple | list):
            for position, item in enumerate(value):
                found |= self.bindings_in(item, (*path, private.pytree.SequenceKey(position)))
        elif isinstance(value, SYMBOLIC) and value.node.expr in self.unbound:
            self.unbound.remove(value.node.expr)
            found[value.node.expr] = path
        return found
