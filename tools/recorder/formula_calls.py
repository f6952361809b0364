"""Calls of the refs that work element by element, in all their forms."""

import math
from typing import Any

import torch

from .draw import FLOATS, INTEGERS, Call, Draw, Generator
from .other_calls import BITWISE, COMPARISONS, operand

FUNCTIONS = [
    "rsqrt", "reciprocal", "exp2", "expm1", "log1p", "log2", "log10", "tan", "sinh", "cosh", "asin", "acos", "atan",
    "asinh", "acosh", "atanh", "sinc", "sgn",
]  # fmt: skip
ROUNDINGS = ["floor", "ceil", "trunc", "round", "frac", "sign", "logical_not"]
ROUNDED = FUNCTIONS + [
    "deg2rad", "rad2deg", "square", "logit", "arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh",
    "absolute", "special_expit", "special_erf", "special_expm1", "special_log1p",
]  # fmt: skip
EXACT = [*ROUNDINGS, "fix", "negative", "isnan", "isinf", "isfinite", "isposinf", "isneginf", "signbit"]
PAIRS = [
    "atan2", "arctan2", "hypot", "logaddexp", "xlogy.Tensor", "fmax", "fmin", "max.other", "min.other", "logical_and",
    "logical_or", "logical_xor", "isclose",
]  # fmt: skip
WITH_NUMBERS = [
    "fmod", "copysign", "rsub", "multiply", "divide", "true_divide", "subtract", "not_equal", "less", "less_equal",
    "greater", "greater_equal",
]  # fmt: skip
BITS = ["__and__", "__or__", "__xor__", "__lshift__", "__rshift__"]


def in_place_name(op: str) -> str | None:
    name, _, overload = op.partition(".")
    name = "__i" + name[2:] if name.startswith("__") else name + "_"
    overload = "Tensor" if op == "floor_divide" else overload
    known = hasattr(torch.ops.aten, name) and (overload or "default") in getattr(torch.ops.aten, name).overloads()
    return f"{name}.{overload}".rstrip(".") if known else None


def make_finite_if_complex(call: Call) -> None:
    """Which parts of a complex result an infinity turns into NaN depends on how the formula is written."""
    tensors = [arg for arg in call.args if isinstance(arg, torch.Tensor)]
    if any(tensor.is_complex() for tensor in tensors) or any(isinstance(arg, complex) for arg in call.args):
        call.args = [arg.nan_to_num(0, 1, -1) if isinstance(arg, torch.Tensor) else arg for arg in call.args]


def out_form(d: Draw, call: Call, overload: str) -> Call:
    make_finite_if_complex(call)
    x = call.args[0]
    # The tolerance follows the dtype of `out`, so that must not be finer than the one computed in.
    own = x.dtype if x.dim() or len(call.args) == 1 else torch.bfloat16
    dtype = d.choice([own, own, torch.bfloat16, torch.int32] if call.rounds else [x.dtype, x.dtype, d.dtype()])
    out = d.target(d.choice([x.shape, x.shape, [0]]), dtype)
    return Call(f"{call.op.partition('.')[0]}.{overload}", call.args, call.kwargs | {"out": out}, call.rounds)


def any_form(d: Draw, call: Call, out: str | None = None) -> Call:
    """The call itself, its in-place form, or the `out` overload of that name."""
    if out and d.chance(0.25):
        return out_form(d, call, out)
    make_finite_if_complex(call)
    if d.chance(0.3):
        call.op = in_place_name(call.op) or call.op
    return call


def unary(d: Draw) -> Call:
    name = d.choice(ROUNDED + EXACT)
    x = d.tensor(d.shape(), specials=True)
    if name in ROUNDED and x.is_floating_point() and d.chance(0.5):
        x = d.laid_out(x * d.choice([0.25, 0.125, 2**-10, 16]))
    if x.is_complex() and ("tan" in name or "log" in name):
        x = d.laid_out(x * 0.75 + 0.75 * (x == 0))  # off the poles, whose parts may be NaN or infinite
    args = [x, d.choice([None, 0.125, 0.25])] if name == "logit" else [x]
    return any_form(d, Call(name, args, rounds=name in ROUNDED), "out" if name in FUNCTIONS + ROUNDINGS else None)


def pair(d: Draw) -> Call:
    name = d.choice(PAIRS)
    x = d.tensor(d.shape(), d.choice([None, d.choice(FLOATS)]), specials=True)
    args = [x, operand(d, x)]
    if name == "isclose":
        args += [d.choice([0.0, 0.25, 1e-5]), d.choice([0.0, 1.0, 1e-8]), d.chance(0.5)]
    out = (
        None if name in ("arctan2", "max.other", "min.other", "isclose") else "OutTensor" if "xlogy" in name else "out"
    )
    return any_form(d, Call(name, args, rounds=True), out)


def with_number(d: Draw) -> Call:
    name = d.choice([*WITH_NUMBERS, "fmod", "floor_divide", "divide_mode"])
    x = d.tensor(d.shape(), specials=True)
    kind, other = d.choice([("Tensor", operand(d, x)), ("Scalar", d.number(x.dtype))])
    call = Call(f"{name}.{kind}".replace("floor_divide.Tensor", "floor_divide"), [x, other], rounds=True)
    if name in ("rsub", "subtract") and d.chance(0.4):
        call.kwargs["alpha"] = d.number(x.dtype)
    if name == "divide_mode":
        call.op, call.kwargs = f"divide.{kind}_mode", {"rounding_mode": d.choice([None, "floor", "trunc"])}
    out = {"fmod": f"{kind}_out", "copysign": "out" if kind == "Tensor" else "Scalar_out"}
    return any_form(d, call, out.get(name))


def bits(d: Draw) -> Call:
    x = d.tensor(d.shape(), d.dtype(d.choice([*INTEGERS, torch.bool])))
    count = d.choice([0, 1, 3, 7, 8, 15, 31, 32, 62, 63, 64, -1])
    kind, other = d.choice([("Tensor", d.tensor(d.narrower(x.shape), d.dtype(x.dtype))), ("Scalar", count)])
    if d.chance(0.7):
        return any_form(d, Call(f"{d.choice(BITS)}.{kind}", [x, other]))
    kind = kind.replace("Scalar", "Tensor_Scalar")
    return any_form(d, Call(f"bitwise_{d.choice(['left', 'right'])}_shift.{kind}", [x, other]), f"{kind}_out")


def several(d: Draw) -> Call:
    x = d.tensor(d.shape(), d.choice([None, d.choice(FLOATS)]), specials=True)

    def alike() -> Any:
        return d.tensor(d.narrower(x.shape), d.dtype(x.dtype))

    name = d.choice(["addcmul", "addcdiv"])
    scaled = Call(name, [x, operand(d, x), operand(d, x)], {"value": d.choice([1, d.number(x.dtype)])}, rounds=True)
    membership = {"invert": d.chance(0.3)}
    bounds = [d.choice([None, d.element(d.choice([torch.float32, torch.int32]))]) for _ in range(2)]
    call, out = d.choice(
        [
            (scaled, "out"),
            (Call("lerp.Scalar", [x, alike(), d.choice([0, 1, 0.25, 0.75, -2, d.number()])], rounds=True), None),
            (Call("lerp.Tensor", [x, alike(), alike()], rounds=True), None),
            (
                Call(
                    "nan_to_num",
                    [
                        (x.real if x.is_complex() else x).clone(),
                        *(d.choice([None, 1.5, -7.0, 1e6, math.inf]) for _ in range(3)),
                    ],
                ),
                None,
            ),
            (Call("round.decimals", [x], {"decimals": d.randint(-1, 2)}, rounds=True), "decimals_out"),
            (Call("clip", [x, *bounds]), None),
            (Call(d.choice(["clamp_min", "clamp_max"]), [x, d.element(d.choice([torch.float32, torch.int32]))]), None),
            (Call(d.choice(["clamp_min.Tensor", "clamp_max.Tensor"]), [x, operand(d, x)]), None),
            (Call("clip.Tensor", [x, *(d.choice([None, operand(d, x)]) for _ in range(2))]), None),
            (
                Call(
                    "isin.Tensor_Tensor", [x, d.tensor(d.shape(), d.choice([x.dtype, None])).contiguous()], membership
                ),
                None,
            ),
            (Call("isin.Tensor_Scalar", [x, d.element(x.dtype)], membership), None),
        ]
    )
    if d.chance(0.08):
        return Call("isin.Scalar_Tensor", [d.element(x.dtype), x.contiguous()], membership)
    return any_form(d, call, out)


def prim_out(d: Draw) -> Call:
    x = d.tensor(d.shape(), d.choice([None, torch.int32]), specials=True)
    if d.chance(0.15):
        name = d.choice(["remainder", *BITWISE])
        return Call(f"{name}.Scalar_Tensor", [d.number(x.dtype), x], rounds=True)
    if d.chance(0.3):
        name = d.choice(["exp", "log", "sqrt", "sin", "cos", "tanh", "erf", "neg", "bitwise_not"])
        return out_form(d, Call(name, [x], rounds=True), "out")
    name = d.choice(["add", "sub", "mul", "div", "maximum", "minimum", "remainder", *COMPARISONS, *BITWISE])
    call = Call(name, [x, operand(d, x)], rounds=name not in COMPARISONS)
    if name == "div" and d.chance(0.5):
        call.kwargs["rounding_mode"] = d.choice([None, "floor", "trunc"])
        return out_form(d, call, "out_mode")
    if name not in ("remainder", *COMPARISONS, *BITWISE):
        return out_form(d, call, "out")
    kind, call.args[1] = d.choice([("Tensor", call.args[1]), ("Scalar", d.number(x.dtype))])
    return out_form(d, call, f"{kind}_out")


GENERATORS: dict[str, list[Generator]] = {
    "functions": [unary],
    "formulas": [pair, with_number, several],
    "forms": [bits, prim_out],
}
