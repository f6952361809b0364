"""Modules on XLA and IREE, beside eager PyTorch."""

import copy
import json
import re

import numpy as np
import primref
import primref.conform
import primref.torch
import pytest
import torch
import torchvision
from exports import export, saved_and_loaded
from primref.conform.iree import Iree
from primref.conform.xla import Xla
from project import EXAMPLE, ROOT, primref_command
from safetensors.numpy import load_file
from torch import nn
from torch.nn import functional
from torch.utils._pytree import tree_leaves


def assert_matches(module, *calls, backend=Xla, dynamic=False, **options):
    text = primref.to_stablehlo(
        saved_and_loaded(export(module, *calls[0], dynamic=dynamic)), embed_weights=True, **options
    )
    run = backend().load(text)
    for inputs in calls:
        *results, verdict = run([x.numpy() for x in inputs])
        assert verdict
        with torch.no_grad():
            expected = tree_leaves(module(*inputs))
        torch.testing.assert_close([torch.tensor(y) for y in results], expected, rtol=1e-3, atol=1e-4, equal_nan=True)
    return text


class Language(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(20, 16)
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True)
        self.head = nn.Linear(16, 20, bias=False)
        self.head.weight = self.words.weight

    def forward(self, ids):
        return self.head(self.layer(self.words(ids))).cumsum(-1)


def without_self_loops(x, edges):
    source, target = edges[:, edges[0] != edges[1]]
    return x.index_add(0, target, x[source].softmax(0))


@pytest.mark.parametrize(
    ("make", "inputs"),
    [
        (Language, [torch.randint(20, (2, 5))]),
        (torchvision.models.resnet18, [torch.randn(1, 3, 32, 32)]),
        (lambda: nn.LSTM(3, 4), [torch.randn(70, 2, 3)]),
        (lambda: nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), [torch.randn(1, 4, 3, 3)]),
    ],
    ids=["transformer", "resnet", "lstm", "transposed"],
)
def test_a_model_matches_on_xla(make, inputs):
    assert_matches(make().eval(), inputs)


def test_a_graph_network_with_a_masked_edge_list_matches_on_xla():
    assert_matches(without_self_loops, *[(torch.randn(4, 3), torch.randint(4, (2, 9))) for _ in range(3)])


def test_one_module_serves_every_size_on_iree():
    calls = [(torch.randint(20, shape),) for shape in [(2, 5), (3, 9)]]
    assert "tensor<?x?xi64>" in assert_matches(Language().eval(), *calls, backend=Iree, dynamic=True)


def test_running_sums_of_a_dynamic_length_are_right_on_iree():
    def beside_a_repeat(x, other):
        return torch.cat([(-x).cumsum(0), torch.arange(other.shape[0]).repeat(2)]), x.cumsum(0) - (x * x).cumsum(0) + x

    calls = [(torch.arange(20) + 3, torch.ones(length)) for length in (8, 40)]
    assert_matches(beside_a_repeat, *calls, backend=Iree, dynamic=True)


@pytest.mark.parametrize(
    ("function", "op"),
    [
        (lambda x: functional.max_pool2d(x, 2, ceil_mode=True), "reduce_window"),
        (lambda x: functional.avg_pool2d(x, 3, 2, 1, count_include_pad=False), "reduce_window"),
        (lambda x: functional.pad(x, (1, -1, 0, 2), value=3), "pad"),
        (lambda x: (x * 99).int() << 3, "shift_left"),
        (lambda x: (x * 99).int() >> (x * 30).int(), "shift_right_arithmetic"),
        (lambda x: torch.fft.rfft2(x), "fft"),
        (lambda x: x.slice_scatter(x[:, :2] * 2, 1, 1, 3), "dynamic_update_slice"),
        (lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), "if"),
        (lambda x: torch.while_loop(lambda y: y.sum() < 999, lambda y: (y.abs() * 2,), (x,)), "while"),
    ],
)
def test_stablehlos_own_op_is_used(function, op):
    text = assert_matches(function, (torch.randn(1, 5, 5),))
    assert f'"stablehlo.{op}"' in text
    assert "gather" not in text


def test_a_kept_op_is_a_composite_with_its_arguments_and_one_body():
    def twice(x):
        return functional.gelu(functional.gelu(x, approximate="tanh"), approximate="tanh").softmax(-1)

    text = assert_matches(twice, (torch.randn(2, 3),), keep=["gelu", "softmax"])
    assert text.count('name = "aten.gelu.default", composite_attributes = {"approximate" = "tanh"}') == 2
    assert text.count("func.func private") == 2


def test_results_are_the_outputs_then_the_mutations_then_the_verdict():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("counts", torch.zeros(3))
            self.register_buffer("step", torch.ones(1))

        def forward(self, at):
            return self.counts.index_add_(0, at, self.step).sum()

    graph = saved_and_loaded(export(copy.deepcopy(Counter()), torch.tensor([1])))
    run = Xla().load(primref.to_stablehlo(graph, embed_weights=True))
    counts = np.array([1, 2, 3], "float32")
    assert [y.tolist() for y in run([counts, np.array([2])])] == [7, [1, 2, 4], True]
    assert not run([counts, np.array([3])])[-1]
    assert len(Xla().load(primref.to_stablehlo(graph, embed_weights=True, checks=False))([counts, np.array([2])])) == 2


def test_sizes_that_should_be_equal_are_part_of_the_verdict():
    n = primref.symbol("n", max=4)
    graph = primref.trace(lambda x, y: (x[0], y[0]), *[primref.placeholder("float32", [n])] * 2)
    run = Iree().load(primref.to_stablehlo(graph))
    verdicts = [bool(run([np.ones(size, "float32") for size in sizes])[-1]) for sizes in [(2, 2), (2, 3), (5, 5)]]
    assert verdicts == [True, False, False]


@pytest.mark.parametrize(
    "dtype", ["uint16", "uint32", "uint64", "bfloat16", "float8_e4m3fn", "float8_e5m2fnuz", "bool"]
)
def test_a_weight_of_any_dtype_is_embedded(dtype):
    class Table(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("rows", torch.arange(12).view(3, 4).to(getattr(torch, dtype)).t())

        def forward(self, x):
            return self.rows.float() + x

    assert_matches(Table(), (torch.ones(1),))


def test_float8_saturates():
    x = torch.tensor([1.1, 464, 465, -1000, torch.inf, torch.nan])
    assert_matches(lambda x: x.to(torch.float8_e4m3fn).float(), (x,))


def test_weights_that_are_arguments_lie_beside_the_module(tmp_path):
    inputs = load_file(f"{EXAMPLE}.inputs.safetensors")
    shapes = ",".join(f"{name}={'x'.join(map(str, x.shape))}" for name, x in inputs.items())
    primref_command("decompose", f"{EXAMPLE}.pt2", "--input-shape", shapes, "-o", tmp_path / "model.mlir")
    text = (tmp_path / "model.mlir").read_text()
    arrays = inputs | load_file(tmp_path / re.search(r'primref.weights = "(.*?)"', text)[1])
    names = re.findall(r'%\d+: \S+ \{primref.name = "(.*?)"\}', text)
    *results, verdict = Xla().load(text)([arrays[name] for name in names])
    assert verdict
    np.testing.assert_allclose(
        results, list(load_file(f"{EXAMPLE}.outputs.safetensors").values()), rtol=1e-4, atol=1e-5
    )
    assert re.search(r'loc\("\w+"\("[\w/]+\.py":\d+:0\)\)', text)


def test_a_name_stays_text():
    graph = primref.trace(primref.ops.aten.neg, primref.placeholder("int32", [1])).to_json()
    odd = primref.Graph.from_json(graph.replace('"output"', r'"a\"}) \\ \n é"'))
    assert Xla().load(primref.to_stablehlo(odd))([np.array([2], "int32")])[0] == -2


def test_generated_calls_and_programs_pass_on_xla(tmp_path):
    known = ROOT / "tests" / "interop" / "xla_faults.json"
    report = primref.conform.assert_conforms(Xla, generate=300, programs=20, known_failures=known, failures=tmp_path)
    assert report.data["passed"] > 270


def test_a_failure_on_xla_comes_with_a_script_that_runs_its_module(tmp_path):
    x = {"dtype": "bfloat16", "shape": [2], "data": [1.5, "-inf"]}
    case = {"name": "wrong", "op": "aten.neg.default", "args": [x], "expect": {"outputs": [x | {"strides": [1]}]}}
    (tmp_path / "case.json").write_text(json.dumps({"format": "primref.cases", "version": 1, "cases": [case]}))
    script = primref.conform.run(Xla, tmp_path / "case.json", shrink=0, failures=tmp_path).data["causes"][0]["script"]
    assert "import primref" not in script
    printed = []
    exec(script, {"print": printed.append})
    assert printed[0][0].tolist() == [-1.5, float("inf")]
