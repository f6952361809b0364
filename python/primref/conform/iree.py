"""IREE on the CPU: `--backend python:primref.conform.iree:Iree`."""

import inspect

import iree.compiler
import iree.runtime
import numpy as np

from .stablehlo import Module, StableHloBackend


def load(text: str) -> "Module":
    """Compiles a module. The result takes its arguments, and gives its results, as arrays."""
    flags = ["--iree-llvmcpu-target-cpu=host", "--iree-input-demote-f64-to-f32=false"]
    binary = iree.compiler.compile_str(text, input_type="stablehlo", target_backends=["llvm-cpu"], extra_args=flags)
    context = iree.runtime.SystemContext(config=iree.runtime.Config("local-sync"))
    module = iree.runtime.VmModule.copy_buffer(context.instance, binary)
    context.add_vm_module(module)

    def run(arrays: list[np.ndarray]) -> list[np.ndarray]:
        results = context.modules[module.name]["main"](*arrays)
        return [np.array(y.to_host()) for y in (results if isinstance(results, tuple | list) else [results])]

    return run


class Iree(StableHloBackend):
    name = "IREE"
    compiler = "iree"
    takes_dynamic_shapes = True

    def load(self, text: str) -> Module:
        return load(text)

    def driver(self) -> str:
        return f"import iree.compiler\nimport iree.runtime\n\n{inspect.getsource(load)}"
