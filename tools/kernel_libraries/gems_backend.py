"""FlagGems' ATen ops as a backend of `primref conform`: `python:kernel_libraries.gems_backend:FlagGems`."""

from collections.abc import Callable
from typing import Any

import triton_setup
from primref._core import all_ops
from primref.conform.eager import DTYPES, Eager

# Here, so that a restart after a crash need not import it again.
gems = triton_setup.flag_gems()


class FlagGems(Eager):
    """It calls the function that `flag_gems.enable()` would register for each op, and for no other op."""

    # A device cannot raise for a bad index, and which calls and dtypes it takes is the library's to say.
    without_checks = ["atomicity", "refusals", "support", "strides", "repeatability", "output"]
    dtypes = [name for name in DTYPES[:9] if name != "bfloat16" or triton_setup.device == "cuda"]
    huge_strides = False
    timeout = 60 if triton_setup.device == "cuda" else 4
    flushes_subnormals = uses_tf32 = True
    # A GPU's quick exponential goes by way of a rounded product.
    bounds = [*Eager.bounds, {"op": "exp", "ulps": 128}]

    def __init__(self) -> None:
        super().__init__(triton_setup.device)
        self.name = f"FlagGems {gems.__version__} on {self.device}"
        self.functions = {f"aten.{name}{'.default' * ('.' not in name)}": each for name, each, *_ in gems._FULL_CONFIG}
        known = {op.name for op in all_ops()}
        self.ops = [name for name in self.functions if name in known]

    def function_for(self, op: str) -> Callable[..., Any]:
        function: Callable[..., Any] = self.functions[op]
        return function
