"""Lowers saved exports, runs them on a backend, and compares with eager PyTorch."""

import functools
import json
import subprocess
from pathlib import Path
from typing import Any

import primref
import torch
from torch.utils._pytree import tree_leaves

COMMAND = Path(__file__).resolve().parents[2] / "build" / "primref"


@functools.cache
def prims() -> set[str]:
    return {
        op["name"] for op in json.loads(subprocess.check_output([COMMAND, "ops", "--json"])) if op["kind"] == "prim"
    }


def compare(actual: Any, expected: Any, scales: bool) -> None:
    """A network's errors grow with its largest values, so with `scales` the tolerance does too."""
    tolerance = {"rtol": 1e-3, "atol": 1e-4}
    if scales and expected.is_floating_point():
        finite = expected[expected.isfinite()].abs()
        tolerance = {"rtol": 0, "atol": 1e-3 * max(finite.max().item() if finite.numel() else 0, 1e-6)}
    torch.testing.assert_close(actual, expected, equal_nan=True, **tolerance)


def on_onnx_runtime(graph: primref.Graph, profile: str, inputs: Any, expected: Any) -> list[Any]:
    """The outputs alone. The model has complex numbers as pairs, and gives the new values of written inputs too."""
    from primref.conform.arrays import as_array, as_tensor
    from primref.conform.onnx import load

    pairs = [torch.view_as_real(x.resolve_conj()) if x.is_complex() else x for x in inputs]
    arrays = load(primref.to_onnx(graph, to=profile))([as_array(primref.from_dlpack(x)) for x in pairs])
    outputs = [torch.from_dlpack(as_tensor(y)) for y in arrays]
    return [torch.view_as_complex(y) if like.is_complex() else y for y, like in zip(outputs, expected, strict=False)]


def problem_with(path: Path, target: str, backend: str, scales: bool) -> str:
    """Empty if there is none."""
    inputs, expected = torch.load(path.with_suffix(".answer"))
    try:
        graph = primref.decompose(primref.load(path), target)
        left = {node.op for node in graph.nodes} - prims() if target == "prims" else set()
        left |= {misfit.node.op for misfit in primref.check(graph, target)}
        if left:
            return "unknown " + " ".join(sorted(left))
        if target.startswith("onnx"):
            outputs = on_onnx_runtime(graph, target, inputs, expected)
        else:
            outputs = [torch.from_dlpack(x) for x in tree_leaves(primref.run(graph, *inputs, backend=backend))]
    except Exception as error:
        return f"refused {error}"
    try:
        for actual, wanted in zip(outputs, expected, strict=True):
            compare(actual, wanted, scales)
    except (AssertionError, ValueError) as error:
        return f"WRONG {error}"
    return ""


def verdict(folder: Path, target: str, backend: str, scales: bool) -> str:
    """The worst over the folder's exports: a wrong result sorts first."""
    problems = filter(None, (problem_with(path, target, backend, scales) for path in folder.glob("*.pt2")))
    return " ".join(min(problems, default="ok").split())[:250]
