"""ONNX Runtime on the CPU, running what `torch.onnx.export` makes of each call."""

import functools
from typing import Any

import onnxruntime
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel
from torch._export import utils as export_utils
from torch.onnx._internal.exporter._registration import ONNXRegistry

from .. import Graph, Tensor
from .traced import Exported, Program, skip


class OnnxRuntime(Exported):
    """`python:primref.conform.onnx_runtime:OnnxRuntime`. A failure may be the exporter's or the runtime's."""

    # ONNX has its own rules for what is valid: it wraps every negative index, for one.
    without_checks = ["refusals", "atomicity"]

    def __init__(self) -> None:
        super().__init__()
        # Each export would list every op of PyTorch and of ONNX Script again, which is most of its time.
        ONNXRegistry.from_torchlib = staticmethod(functools.cache(ONNXRegistry.from_torchlib))
        export_utils._materialize_cpp_cia_ops = functools.cache(export_utils._materialize_cpp_cia_ops)
        self.name = f"ONNX Runtime {onnxruntime.__version__}, exported by PyTorch {torch.__version__}"

    def script(self, pytorch: str, graph: Graph | None, runs: list[list[Tensor]]) -> str:
        return self.script_after_export(pytorch, "", "print(torch.onnx.export(exported, verbose=False)(*inputs))")

    def load(self, exported: Any) -> Program:
        try:
            program: Any = torch.onnx.export(exported, verbose=False)
        except torch.onnx.OnnxExporterError as error:
            raise skip("torch.onnx.export", error) from error
        try:
            program.initialize_inference_session()
        except NoKernel as error:
            raise skip("ONNX Runtime", error) from error
        return lambda *inputs: program(*inputs)
