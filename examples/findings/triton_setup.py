"""Lets a library of Triton kernels run on whatever is there. Import it before the library. It is no finding itself.

`device` is "cuda" if there is a GPU. Without one it is "cpu", and Triton's interpreter runs the kernels, with stand-ins
for what that lacks. On either, an autotuner takes its first configuration, since trying all of them takes minutes.
"""

import ast
import contextlib
import functools
import importlib
import os
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy
import torch

device = "cuda" if torch.cuda.device_count() else "cpu"
os.environ.setdefault("GEMS_VENDOR", "nvidia")
if device == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"

import triton  # noqa: E402
import triton.language as tl  # noqa: E402
from triton.language.extra import cuda, libdevice  # noqa: E402
from triton.runtime import interpreter  # noqa: E402

# The functions of CUDA's libdevice that the libraries call, where PyTorch has another name.
LIBDEVICE = {"rint": "round", "finitef": "isfinite", "isfinited": "isfinite", "div_rn": "div", "llrint": "round"}
LIBDEVICE |= {f"fast_{name}f": name for name in ("cos", "exp", "log", "log2", "sin", "tanh")}
SAME_NAMES = "acos atan atan2 cos erf exp exp2 expm1 fmod isinf isnan log log1p pow rsqrt sin tan tanh trunc"


def take_first_configuration() -> None:
    initialize = triton.runtime.Autotuner.__init__

    @functools.wraps(initialize)
    def with_one(self: Any, *args: Any, **kwargs: Any) -> None:
        initialize(self, *args, **kwargs)
        if self.early_config_prune is None:
            self.configs = self.configs[:1]

    triton.runtime.Autotuner.__init__ = with_one
    triton.runtime.Autotuner._bench = lambda *args, **kwargs: [1.0, 1.0, 1.0]


def elementwise(function: Callable[..., torch.Tensor]) -> Callable[..., Any]:
    def interpreted(*operands: Any, **_: Any) -> Any:
        tensors = [interpreter.interpreter_semantic.to_tensor(x) for x in operands]
        like = max(tensors, key=lambda x: x.handle.data.size)
        values = function(*(torch.from_numpy(numpy.array(x.handle.data)) for x in tensors))
        dtype = tl.int1 if values.dtype == torch.bool else tensors[0].dtype
        handle = interpreter.TensorHandle(values.numpy().astype(interpreter._get_np_dtype(dtype)), dtype)
        return tl.tensor(handle, tl.block_type(dtype, list(like.type.shape)) if like.type.is_block() else dtype)

    return interpreted


def connect(is_and: bool, *operands: Callable[[], Any]) -> Any:
    """`and` and `or` as the compiler has them: element by element for tensors, and as in Python for constants."""
    result = operands[0]()
    for operand in operands[1:]:
        if not isinstance(result, tl.tensor):
            result = operand() if bool(result) == is_and else result
        else:
            other = interpreter.interpreter_semantic.to_tensor(operand())
            result = result.logical_and(other) if is_and else result.logical_or(other)
    return result


def negate(operand: Any) -> Any:
    return operand == 0 if isinstance(operand, tl.tensor) else not operand


def visit_logic(self: Any, node: ast.BoolOp | ast.UnaryOp) -> ast.AST:
    self.generic_visit(node)
    if isinstance(node, ast.BoolOp):
        operands = "".join(f", lambda: {ast.unparse(value)}" for value in node.values)
        text = f"connect({isinstance(node.op, ast.And)}{operands})"
    elif isinstance(node.op, ast.Not):
        text = f"negate({ast.unparse(node.operand)})"
    else:
        return node
    call = ast.parse(f"interpreter_semantic.{text}", mode="eval").body
    for part in ast.walk(call):
        ast.copy_location(part, node)
    return call


def complete_the_interpreter() -> None:
    # The interpreter would take a mask such as `(row < m) and (column < n)` for its second half.
    visit_assignment = interpreter.ASTTransformer.visit_Assign
    interpreter.ASTTransformer.visit_Assign = lambda self, node: visit_assignment(self, self.generic_visit(node))
    interpreter.ASTTransformer.visit_BoolOp = interpreter.ASTTransformer.visit_UnaryOp = visit_logic
    interpreter.interpreter_semantic.connect, interpreter.interpreter_semantic.negate = connect, negate
    for module in (libdevice, cuda.libdevice):
        for name, same in (LIBDEVICE | {name: name for name in SAME_NAMES.split()}).items():
            setattr(module, name, elementwise(getattr(torch, same)))

    convert = interpreter._implicit_cvt

    def with_floats(argument: Any) -> Any:
        """A compiled kernel gets a float as a float32 value, which has methods."""
        if not isinstance(argument, float):
            return convert(argument)
        return tl.tensor(interpreter.TensorHandle(numpy.array([argument], numpy.float32), tl.float32), tl.float32)

    interpreter._implicit_cvt = with_floats
    # The arguments are on the host already, and not all of them are tensors that could be copied there.
    interpreter.GridExecutor._init_args_hst = lambda self, args, kwargs: (args, kwargs)
    interpreter.GridExecutor._restore_args_dev = lambda *_: None


def describe_a_gpu() -> None:
    """The libraries size their grids by these."""
    properties = types.SimpleNamespace(
        name="interpreter",
        major=8,
        minor=0,
        multi_processor_count=4,
        max_threads_per_multi_processor=2048,
        warp_size=32,
    )
    torch.cuda.get_device_properties = lambda *_: properties
    torch.cuda.get_device_capability = lambda *_: (properties.major, properties.minor)
    torch.cuda.get_device_name = lambda *_: properties.name
    torch.cuda.current_device = lambda: 0
    torch.cuda.device = contextlib.nullcontext


def flag_gems() -> Any:
    """Imports FlagGems. In the interpreter, it does without its cache of compiled kernels and its name of a GPU."""
    if device != "cpu" or "flag_gems" in sys.modules:
        return importlib.import_module("flag_gems")
    compiled = triton.JITFunction
    triton.runtime.JITFunction = triton.runtime.jit.JITFunction = interpreted = interpreter.InterpretedFunction
    interpreted.params, interpreted.signature, interpreted.cache_key = (), None, "interpreted"
    gems = importlib.import_module("flag_gems")
    triton.runtime.jit.JITFunction = compiled
    interpreted.src = property(lambda self: compiled(self.fn).src)
    interpreted.__globals__ = property(lambda self: self.fn.__globals__)
    entry = sys.modules["flag_gems.utils.libentry"].LibEntry
    entry.run = lambda self, *args, **kwargs: self.fn.run(*args, **kwargs)
    gems.runtime.device.name = device
    for name, module in list(sys.modules.items()):
        if name.startswith("flag_gems") and vars(module).get("device") == "cuda":
            vars(module)["device"] = device
    torch.Tensor.is_cuda = property(lambda tensor: type(tensor) is torch.Tensor)
    return gems


take_first_configuration()
if device == "cpu":
    complete_the_interpreter()
    describe_a_gpu()
