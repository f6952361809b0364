"""All of PyTorch's private API that the bridge uses."""

from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch._export.passes._node_metadata_hook import _EMPTY_NN_MODULE_STACK_KEY
from torch._export.verifier import TrainingIRVerifier, Verifier
from torch._ops import HigherOrderOperator, OpOverload
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.fx.experimental.symbolic_shapes import CallMethodKey, ShapeEnv
from torch.utils import _pytree as pytree
from torch.utils._sympy import functions as size_functions
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges

__all__ = [
    "CallMethodKey",
    "FakeTensor",
    "FakeTensorMode",
    "HigherOrderOperator",
    "OpOverload",
    "ShapeEnv",
    "ValueRanges",
    "int_oo",
    "pytree",
    "size_functions",
]


def schema_of(op: Any) -> Any:
    return op._schema


def storage_key(tensor: torch.Tensor) -> int:
    key: int = tensor.untyped_storage()._cdata
    return key


def guards_of(program: Any) -> list[str]:
    return list(program._guards_code)


def set_guards(program: Any, guards: list[str]) -> None:
    program._guards_code = guards


def verifier_for(is_functional: bool) -> Any:
    return Verifier if is_functional else TrainingIRVerifier


def no_module_stack() -> dict[str, tuple[str, str]]:
    """For a node that a pass has added. `unflatten` leaves it in the module of the node before it."""
    return {_EMPTY_NN_MODULE_STACK_KEY: (_EMPTY_NN_MODULE_STACK_KEY, _EMPTY_NN_MODULE_STACK_KEY)}


def example_of(sizes: ShapeEnv, symbol: sympy.Symbol) -> Any:
    # PyTorch has renamed this and the next.
    return (sizes.backed_var_to_val if hasattr(sizes, "backed_var_to_val") else sizes.var_to_val).get(symbol)


def set_example(sizes: ShapeEnv, symbol: sympy.Symbol, value: float) -> None:
    (getattr(sizes, "add_backed_var_to_val", None) or sizes.add_var_to_val)(symbol, value)


def aten_backend(compile_graph: Callable[..., Any]) -> Any:
    """A backend for `torch.compile` that hands over functional graphs of ATen ops."""
    from torch._dynamo.backends.common import aot_autograd

    def boxed(module: Any, examples: Any) -> Any:
        run = compile_graph(module)
        call: Any = lambda inputs: run(*inputs)  # noqa: E731
        call._boxed_call = True
        return call

    return aot_autograd(fw_compiler=boxed)


def register_backend(name: str, backend: Any) -> None:
    torch._dynamo.register_backend(backend, name)
