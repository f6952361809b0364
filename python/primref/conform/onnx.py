"""primref's own ONNX on ONNX Runtime: `--backend python:primref.conform.onnx:Onnx`.

`Onnx:CUDAExecutionProvider` tests another execution provider.
"""

import ctypes
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes  # noqa: F401  It gives NumPy the names of bfloat16 and the float8 dtypes.
import numpy as np
import onnxruntime

from .. import Graph, Input, Tensor, to_onnx
from .arrays import array_literal, as_array, as_tensor

Model = Callable[[Sequence[np.ndarray]], list[np.ndarray]]


def load(model: bytes | str, provider: str = "CPUExecutionProvider") -> "Model":
    """The result takes the model's inputs in order, and gives its outputs, as arrays."""
    # ONNX's codes for the dtypes that the runtime cannot exchange with NumPy by itself.
    codes = {"bfloat16": 16, "float8_e4m3fn": 17, "float8_e4m3fnuz": 18, "float8_e5m2": 19, "float8_e5m2fnuz": 20}
    names = {code: name for name, code in codes.items()}
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4
    # Two threads show races, and must not spin between the calls.
    settings.intra_op_num_threads = 2
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model, settings, [provider], enable_fallback=False)

    def value_of(array: np.ndarray) -> Any:
        if array.dtype.name not in codes:
            return onnxruntime.OrtValue.ortvalue_from_numpy(array)
        bits = array.view(f"uint{8 * array.itemsize}")
        return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, codes[array.dtype.name])

    def array_of(value: Any) -> np.ndarray:
        if value.element_type() not in names:
            return np.array(value.numpy())
        data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
        return np.frombuffer(data, names[value.element_type()]).reshape(value.shape())

    def run(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        feeds = {one.name: value_of(x) for one, x in zip(session.get_inputs(), arrays, strict=True)}
        return [array_of(y) for y in session.run_with_ort_values(None, feeds)]

    return run


class Onnx:
    """A subclass may set `target` to another profile and `opset`, and may give a `load` for another runtime."""

    target = "onnx"
    opset = 20
    timeout = 120

    def __init__(self, provider: str = "CPUExecutionProvider") -> None:
        available = onnxruntime.get_available_providers()
        if provider not in available:
            raise ValueError(f"this ONNX Runtime has no {provider}; it has {', '.join(available)}")
        self.provider = provider
        self.name = f"primref's ONNX on ONNX Runtime {onnxruntime.__version__}, {provider}"

    def load(self, model: bytes) -> Model:
        return load(model, self.provider)

    def model_of(self, graph: Graph) -> bytes:
        model: bytes = to_onnx(graph, to=self.target, opset=self.opset, weights=False)
        return model

    def script(self, pytorch: str, graph: Graph | None, runs: list[list[Tensor]]) -> str:
        if graph is None or type(self).load is not Onnx.load:
            return ""
        text = "import ctypes\nfrom cmath import inf, nan\nfrom collections.abc import Sequence\n"
        text += "from typing import Any\n\nimport ml_dtypes\nimport numpy as np\nimport onnxruntime\n\n\n"
        text += f"{inspect.getsource(load)}\n\nmodel = load({self.model_of(graph)!r}, {self.provider!r})\n"
        for inputs in runs:
            text += f"print(model([{', '.join(array_literal(as_tensor(x)) for x in _feeds(graph, inputs))}]))\n"
        return text

    def compile(self, graph: Graph) -> Callable[..., list[Any]]:
        model = self.load(self.model_of(graph))
        written = [one.name for one in sorted(graph.inputs, key=_is_weight) if one.name in graph.mutations]

        def run(*inputs: Tensor) -> list[Any]:
            arrays = iter(model(_feeds(graph, inputs)))
            outputs = [_as_declared(next(arrays), like) for like in graph.outputs if like is not None]
            new_values = {name: _as_declared(next(arrays), graph.mutations[name]) for name in written}
            return outputs + [new_values[name] for name in graph.mutations]

        return run


def _is_weight(one: Input) -> bool:
    return one.role != "input"


def _feeds(graph: Graph, inputs: Sequence[Tensor]) -> list[np.ndarray]:
    """The model takes its own inputs before the weights, and a complex number as its two parts."""
    ordered = sorted(zip(graph.inputs, map(as_array, inputs), strict=True), key=lambda pair: _is_weight(pair[0]))
    return [np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x for _, x in ordered]


def _as_declared(array: np.ndarray, like: Any) -> Any:
    if not isinstance(like, Tensor):
        return array.item()
    return as_tensor(array.view(like.dtype)[..., 0] if like.dtype.startswith("complex") else array)
