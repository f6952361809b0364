"""Writing an export as an ONNX model, and running that on PyTorch's tensors."""

import collections
import copy
import tempfile
from pathlib import Path

import onnx
import primref
import primref.torch
import torch
from exports import export
from primref.conform.arrays import as_array, as_tensor
from primref.conform.onnx import load
from torch.utils._pytree import tree_leaves


def model_of(program, **options):
    """It has passed ONNX's own checker."""
    with tempfile.TemporaryDirectory() as folder:
        primref.torch.to_onnx(program, path := Path(folder, "model.onnx"), **options)
        onnx.checker.check_model(path, full_check=True)
        return onnx.load(path)


def nodes_of(graph):
    """Those of its branches and loops too."""
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def operators_in(model):
    return collections.Counter(node.op_type for node in nodes_of(model.graph))


def as_real(x):
    x = torch.as_tensor(x).detach()
    return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x


def runner_of(model):
    run = load(model.SerializeToString())

    def on_tensors(*inputs):
        arrays = run([as_array(primref.from_dlpack(as_real(x))) for x in inputs])
        return [torch.from_dlpack(as_tensor(y)) for y in arrays]

    return on_tensors


def assert_matches_eager(function, *calls, dynamic=False, rtol=None, atol=None, **options):
    """Exports with the first call's inputs, and makes each call on ONNX Runtime. It returns the model."""
    model = model_of(export(function, *calls[0], dynamic=dynamic), **options)
    run = runner_of(model)
    for inputs in calls:
        with torch.no_grad():
            expected = [as_real(y) for y in tree_leaves(function(*copy.deepcopy(inputs)))]
        torch.testing.assert_close(run(*inputs)[: len(expected)], expected, rtol=rtol, atol=atol, equal_nan=True)
    return model
