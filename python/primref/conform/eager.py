"""Eager PyTorch as a backend under test, and the conversions that the other adapters of PyTorch share."""

import contextlib
import functools
import importlib
import re
import sys
import textwrap
from collections.abc import Callable
from typing import Any

import torch

from .. import Graph, Tensor, _core
from . import Fault
from .mirror import Mirror, Resized

Program = Callable[..., Any]

# What the dispatcher, and MPS, say of an op that a device lacks.
MISSING_KERNEL = re.compile(
    r"Could not run '(\S+)' with arguments from the '(?!CPU')|'(\S+)' is not currently implemented"
)
# How a case names the device, where an op takes one.
CPU = 'torch.device("cpu")'
DTYPES = (
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)
# The modules that register the ops outside ATen.
LIBRARIES = {
    "prims": "torch._inductor.inductor_prims",
    "quantized_decomposed": "torch.ao.quantization.fx._decomposed",
    "torch_nn": "torch.nn.modules.linear_cross_entropy",
    "torchao": "torchao.quantization.quant_primitives",
    "torchvision": "torchvision",
    "transformers": "transformers.integrations.moe",
}


# On some paths, these round intermediate values to half precision.
NARROW_OPS = (
    *("batch_norm", "native_batch_norm", "instance_norm", "_native_batch_norm_legit"),
    *("_native_batch_norm_legit_functional", "_native_batch_norm_legit_no_training"),
    *("upsample_linear1d", "upsample_bilinear2d", "upsample_bicubic2d", "upsample_trilinear3d"),
    *("log_softmax", "_log_softmax", "logsumexp", "special_logsumexp", "logit"),
    *("adaptive_avg_pool3d", "_adaptive_avg_pool3d", "addmv"),
    *("_batch_norm_with_update", "_batch_norm_with_update_functional", "_batch_norm_no_update"),
    *("hann_window", "hamming_window", "blackman_window", "bartlett_window", "kaiser_window"),
    *("cross", "linalg_cross", "segment_reduce", "mvlgamma", "special_multigammaln", "col2im"),
    *("special_logit", "special_ndtr", "special_i0e", "special_i1e"),
    *("_masked_softmax", "polygamma", "special_polygamma"),
    *("convolution", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"),
    # So do the losses, and the gradients.
    *sorted({op.name for op in _core.all_ops() if "_backward" in op.name or "int reduction" in op.signature}),
)


def overload_named(op: str) -> Any:
    namespace, name, overload = op.split(".")
    if namespace in LIBRARIES:
        try:
            importlib.import_module(LIBRARIES[namespace])
        except ImportError as error:
            raise NotImplementedError(f"{namespace} is not installed") from error
    return getattr(getattr(getattr(torch.ops, namespace), name), overload)


def set_item(x: Any, key: Any, value: Any) -> Any:
    x[key] = value
    return x


class Eager:
    """`torch:DEVICE`, which is short for `python:primref.conform.eager:Eager:DEVICE`."""

    # PyTorch may have written part of a result by the time that it meets a bad index.
    without_checks = ["atomicity"]
    # The first call of an op outside ATen imports its library.
    timeout = 60
    bounds = [{"op": op, "rounds_each_step": True} for op in NARROW_OPS]
    # Its series for a norm near 0.5 has four digits.
    bounds += [
        {"op": op, "dtype": dtype, "atol": 1e-4}
        for op in ("matrix_exp", "linalg_matrix_exp")
        for dtype in ("float32", "complex64")
    ]
    # In half precision, its fused attention takes a quicker `exp`, which shows in the float32 `logsumexp`.
    bounds += [{"op": "_scaled_dot_product_flash_attention_for_cpu", "dtype": "float32", "atol": 2e-4}]
    # It finds cubic weights from polynomials whose terms cancel.
    bounds += [{"op": "grid_sampler_2d_backward", "dtype": "float32", "atol": 1e-5}]
    # For large arguments, its incomplete gamma functions have ten digits.
    bounds += [
        {"op": op, "dtype": "float64", "atol": 1e-9}
        for op in ("igamma", "igammac", "special_gammainc", "special_gammaincc")
    ]
    # Its trigamma has nine digits.
    bounds += [{"op": op, "dtype": "float64", "ulps": 1e7} for op in ("polygamma", "special_polygamma")]
    # Between 5 and 30, its J, Y and Ai have only seven digits in any dtype, and it rounds their phase.
    bounds += [
        {"op": f"special_{name}", "dtype": dtype, "ulps": 16, "atol": atol}
        for name in ("bessel_j0", "bessel_j1", "bessel_y0", "bessel_y1", "airy_ai")
        for dtype, atol in (("float32", 2e-5), ("float64", 4e-6))
    ]
    # It finds Chebyshev polynomials of high degree by way of acos.
    bounds += [
        {"op": op.name, "dtype": dtype, "ulps": 16, "atol": atol}
        for op in _core.all_ops()
        if "chebyshev" in op.name and op.name.endswith("default")
        for dtype, atol in (("float32", 2e-5), ("float64", 4e-14))
    ]

    is_broken = False
    # The sizes of the last call's new results, in bytes.
    last_sizes: list[int] = []

    def __init_subclass__(cls) -> None:
        """A subclass that changes single calls, and not `whole`, gets a graph's nodes one by one.

        Nor does it inherit `script`, which would not call what it has changed.
        """
        own = vars(cls).keys()
        if "script" not in own and own & {"function_for", "call", "run", "whole", "compile", "program_for", "load"}:
            cls.script = None  # type: ignore[method-assign, assignment]
        if "compile" not in own and own & {"function_for", "call", "run", "whole"}:
            cls.compile = Eager.compile if "whole" in own else None  # type: ignore[method-assign, assignment]

    def __init__(self, device: str = "cpu") -> None:
        try:
            require_device(device)
        except Exception as error:
            sys.exit(
                f"PyTorch {torch.__version__} cannot use the device {device}: {str(error).strip().splitlines()[0]}"
            )
        held = [name for name in DTYPES if works_on(device, getattr(torch, name))]
        if len(held) < len(DTYPES):
            self.dtypes = [name for name in getattr(self, "dtypes", DTYPES) if name in held]
        self.device = device
        self.name = f"PyTorch {torch.__version__}, eager on {device}"

    def function_for(self, op: str) -> Callable[..., Any]:
        """What a subclass replaces. It raises NotImplementedError to skip the op."""
        subscripts: dict[str, Callable[..., Any]] = {"getitem": lambda x, key: x[key], "setitem": set_item}
        if self.device == "cpu" and op in ("aten.mm.dtype", "aten.bmm.dtype"):
            return functools.partial(widened_product, overload_named(op.replace("dtype", "default")))
        return subscripts.get(op) or overload_named(op)

    def call(self, op: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return refusing_plainly(self.function_for(op))(*args, **kwargs)

    def whole(self, function: Program, graph: Graph) -> Program:
        """What a subclass replaces to take a graph, which comes as a function of eager calls."""
        return refusing_plainly(function)

    def run(self, op: str, *args: Any, **kwargs: Any) -> Any:
        names = [] if "." not in op else [argument.name for argument in overload_named(op)._schema.arguments]

        def prepare(mirror: Mirror) -> Program:
            positional = [mirror.argument(names[i] if names else "", arg) for i, arg in enumerate(args)]
            keywords = {name: mirror.argument(name, arg) for name, arg in kwargs.items()}
            return lambda: self.call(op, positional, keywords)

        return self.on_device(prepare, _core.uses_addresses(op))

    def compile(self, graph: Graph) -> Program:
        scope: dict[str, Any] = {"torch": torch}
        exec(_core.pytorch_function(graph).replace(CPU, f'torch.device("{self.device}")'), scope)
        program = self.whole(scope["program"], graph)
        uses_addresses = _core.uses_addresses(graph)

        def run(*inputs: Tensor) -> Any:
            def prepare(mirror: Mirror) -> Program:
                return functools.partial(program, *map(mirror.tensor, inputs))

            with torch.device(self.device) if self.device != "cpu" else contextlib.nullcontext():
                return self.on_device(prepare, uses_addresses)

        return run

    def on_device(self, prepare: Callable[[Mirror], Program], uses_addresses: bool) -> list[Any]:
        """Runs a call between guards, or without them if it needs its storages as they are."""

        def attempt(is_guarded: bool) -> list[Any]:
            mirror = Mirror(self.device, is_guarded)
            work = prepare(mirror)
            mirror.poison_free_memory(self.last_sizes)
            results = mirror.results_of(work)
            self.last_sizes = mirror.fresh_sizes
            return results

        try:
            with contextlib.suppress(Resized):
                return attempt(self.device == "cpu" or not uses_addresses)
            return attempt(False)
        except Exception as error:
            self.is_broken = not isinstance(error, Fault) and not works_on(self.device)
            raise

    def script(self, pytorch: str, graph: Graph | None, runs: list[list[Tensor]]) -> str:
        """On the CPU, the report's own script will do."""
        return "" if self.device == "cpu" else self.script_around(pytorch, "print(program(*inputs))")

    def script_around(self, pytorch: str, body: str, setup: str = "") -> str:
        """A script that runs `body` on each run's `inputs`, and then prints what eager PyTorch gives on the CPU."""
        loop = f"for inputs in runs():\n{textwrap.indent(body, '    ')}\n"
        if self.device != "cpu":
            pytorch = pytorch.replace(CPU, "torch.get_default_device()")
            loop = f'with torch.device("{self.device}"):\n{textwrap.indent(loop, "    ")}'
        eager = 'for inputs in runs():\n    print("eager, on the CPU:", program(*inputs))\n'
        return "\n".join(part for part in (pytorch, setup, loop + eager) if part)


def widened_product(product: Program, left: Any, right: Any, out_dtype: Any) -> Any:
    """PyTorch has `mm.dtype` and `bmm.dtype` only on a GPU."""
    widens = left.dtype in (torch.float16, torch.bfloat16) and out_dtype == torch.float32
    if left.dtype != right.dtype or not (widens or out_dtype == left.dtype):
        raise RuntimeError(f"{left.dtype} times {right.dtype} cannot give {out_dtype}")
    return product(left.to(out_dtype), right.to(out_dtype))


def works_on(device: str, dtype: Any = torch.float32) -> bool:
    try:
        require_device(device, dtype)
    except Exception:
        return False
    return True


def require_device(device: str, dtype: Any = torch.float32) -> None:
    """Copies a number there and back, which also waits for the device and raises any error that it has kept."""
    torch.ones(1, dtype=dtype, device="cpu").to(device, copy=True).cpu()


def refusing_plainly(function: Program) -> Program:
    """PyTorch refuses a dtype with NotImplementedError, which would count as a skip, as a device's missing op does."""

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except NotImplementedError as error:
            if missing := MISSING_KERNEL.search(str(error)):
                raise NotImplementedError(f"the device has no kernel for {missing[1] or missing[2]}") from error
            raise RuntimeError(str(error)) from error

    return call
