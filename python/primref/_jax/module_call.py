"""A StableHLO module as a primitive of JAX. Under `jax.jit` it is inlined, so XLA fuses it with its caller."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func, stablehlo
from jax.interpreters import mlir

DTYPES = """bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128 uint16 uint32 uint64
    float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu"""


def jax_dtype(dtype: Any, subject: str) -> Any:
    """Unless `jax_enable_x64` is set, JAX holds 64-bit integers in 32 bits. The module still computes in 64."""
    held = jax.dtypes.canonicalize_dtype(jnp.dtype(dtype))
    if held != dtype and jnp.issubdtype(held, jnp.inexact):
        raise TypeError(f'{subject} is {dtype}, which needs jax.config.update("jax_enable_x64", True)')
    return held


def main_type(module: Any) -> Any:
    return ir.SymbolTable(module.operation)["main"].type


def call_module(text: str, arguments: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """The results, and for each that JAX holds in fewer bits, whether its integers fit into those."""
    with mlir.make_ir_context():
        dtypes = {mlir.dtype_to_ir_type(dtype): dtype for dtype in map(jnp.dtype, DTYPES.split())}
        module = ir.Module.parse(text)
        declared = [(tuple(one.shape), dtypes[one.element_type]) for one in main_type(module).results]
    held = [jax_dtype(dtype, "a result") for _, dtype in declared]
    # A result that is too wide crosses as its lower and its upper half.
    types = tuple(
        jax.core.ShapedArray(shape if narrow == dtype else (*shape, 2), narrow)
        for (shape, dtype), narrow in zip(declared, held, strict=True)
    )
    results, fits = [], []
    for result, (shape, _) in zip(MODULE_CALL.bind(*arguments, text=text, types=types), declared, strict=True):
        results.append(result if result.shape == shape else result[..., 0])
        if result.shape != shape:
            fits.append(jnp.all(result[..., 1] == -(results[-1] < 0).astype(result.dtype)))
    return results, fits


def lowering(context: Any, *arguments: Any, text: str, types: tuple[Any, ...]) -> list[Any]:
    caller = context.module_context
    module = ir.Module.parse(text)
    main = main_type(module)
    name = mlir.merge_mlir_modules(caller.module, "primref", module, dst_symtab=caller.symbol_table)
    operands = [
        x if x.type == wanted else stablehlo.convert(wanted, x)
        for x, wanted in zip(arguments, main.inputs, strict=True)
    ]
    results = func.CallOp(main.results, ir.FlatSymbolRefAttr.get(name), operands).results
    wanted = [ir.RankedTensorType.get(one.shape, mlir.dtype_to_ir_type(one.dtype)) for one in types]
    return [
        y if y.type == held else stablehlo.bitcast_convert(held, y) for y, held in zip(results, wanted, strict=True)
    ]


def run_alone(*arguments: Any, **parameters: Any) -> Any:
    """For a call under `jax.disable_jit`."""
    with jax.disable_jit(False):
        return jax.jit(lambda *traced: MODULE_CALL.bind(*traced, **parameters))(*arguments)


MODULE_CALL = Primitive("primref_module")
MODULE_CALL.multiple_results = True
MODULE_CALL.def_impl(run_alone)
MODULE_CALL.def_abstract_eval(lambda *_, text, types: types)
mlir.register_lowering(MODULE_CALL, lowering)
