"""The ONNX model: its inputs, outputs, names, checks, layers, profiles and weights."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import onnx.reference
import onnxruntime
import primref
import primref.torch
import pytest
import torch
import torchvision
import transformers
from exports import export
from onnx_models import assert_matches_eager, model_of, nodes_of, operators_in, runner_of
from onnxruntime.capi import _pybind_state
from project import EXAMPLE, ROOT, primref_command
from torch import nn, randn, tensor
from torch.export import Dim

pytestmark = pytest.mark.filterwarnings("ignore")

CLOSE = {"rtol": 1e-4, "atol": 1e-4}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def shapes_of(values):
    return {one.name: [dim.dim_param or dim.dim_value for dim in one.type.tensor_type.shape.dim] for one in values}


class Cache(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(8, 8)
        self.keys = nn.Buffer(torch.ones(1, 2, 6, 8))

    def forward(self, x, positions, count):
        count.add_(1)
        return self.keys.index_copy_(2, positions, self.project(x)).sum(2)


def test_a_written_input_or_buffer_is_an_input_and_an_output():
    cache, inputs = Cache(), (randn(1, 2, 2, 8), tensor([4, 1]), tensor(7))
    model = model_of(export(cache, *inputs))
    assert list(shapes_of(model.graph.input)) == ["x", "positions", "count", "keys"]
    assert list(shapes_of(model.graph.output)) == ["sum_1", "new_count", "new_keys"]
    assert "Transpose" not in operators_in(model)
    session, state = onnxruntime.InferenceSession(model.SerializeToString()), {}
    for positions in tensor([4, 1]), tensor([0, 5]):
        feeds = {"x": inputs[0].numpy(), "positions": positions.numpy(), "count": np.array(7)}
        total, count, state["keys"] = session.run(None, feeds | state)
        torch.testing.assert_close(torch.from_numpy(total), cache(inputs[0], positions, tensor(0)).detach())
        assert count == 8


def test_the_caller_chooses_names():
    rows = {0: Dim("rows")}
    program = torch.export.export(nn.CosineSimilarity(), (randn(3, 4), randn(3, 4)), dynamic_shapes=(rows, rows))
    model = model_of(program, input_names=["x2"], output_names=["größe"], dim_names={"x2": {0: "batch"}})
    assert shapes_of(model.graph.input) == {"x2": ["batch", 4], "x2_1": ["batch", 4]}
    assert shapes_of(model.graph.output) == {"größe": ["batch"]}

    program = export(lambda x, y: torch.cat([x, x, y]), randn(3), randn(4), dynamic=True)
    model = model_of(program, input_names=["x", "y"], dim_names={"x": {0: "n"}, "y": {0: "m"}})
    assert eval(shapes_of(model.graph.output)["cat"][0], {"n": 10, "m": 1}) == 21
    model = model_of(program, input_names=["x", "y"], dim_names={"x": {0: "n"}, "y": {0: "n"}})
    with pytest.raises(Exception, match="the dims that are named 'n' must be equal"):
        runner_of(model)(randn(3), randn(4))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"opset": 17}, "must be from 18 to 23"),
        ({"input_names": ["a", "b"]}, "2 input names, but the model has 1 input"),
        ({"input_names": ["a"], "output_names": ["a"]}, "each needs a name of its own"),
        ({"output_names": [""]}, "each needs a name of its own"),
        ({"dim_names": {"nothing": {0: "n"}}}, "no input or output 'nothing'"),
        ({"dim_names": {"input": {0: "n"}}}, "only a dynamic dim has a name"),
        ({"to": "prims"}, "ONNX is written for 'onnx'"),
        ({"to": {"ops": ["onnx"], "onnx": {"defects": ["typo"]}}}, "'typo' is no defect"),
        ({"to": {"ops": ["onnx"], "onnx": {"without": ["Tanh"]}}}, "node 'tanh'.*needs ONNX's Tanh for float32"),
    ],
)
def test_bad_options_are_refused_and_write_nothing(options, message, tmp_path):
    with pytest.raises((ValueError, NotImplementedError), match=message):
        primref.torch.to_onnx(export(nn.Tanh(), randn(2)), tmp_path / "model.onnx", **options)
    assert list(tmp_path.iterdir()) == []


def test_a_data_file_needs_a_name_that_the_model_can_hold(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.onnx")
    with pytest.raises(ValueError, match="not UTF-8"):
        primref.torch.to_onnx(export(nn.Linear(64, 64), randn(64)), path, external_data=True)
    assert list(tmp_path.iterdir()) == []


def test_what_cannot_be_exact_is_an_error_that_names_the_node():
    with pytest.raises(NotImplementedError, match=r"node 'view'.*view_copy.dtype"):
        model_of(export(lambda x: x.view(torch.int32), randn(2)))


def test_a_failed_check_raises_with_its_message():
    def function(x, at, divisor):
        torch._assert_async(x.sum() > 0, 'the "sum"\nmust be positive')
        torch._assert_async(x.amax() < 9, 'the "sum"\nmust be positive')
        return x.index_select(0, at), at // divisor

    good = torch.ones(3), tensor([0, 2]), tensor([1, 2])
    program = export(function, *good)
    model = model_of(program)
    names = [node.name for node in nodes_of(model.graph)]
    assert len(set(names)) == len(names)
    for place, bad, message in [
        (0, -torch.ones(3), r'the "sum"\nmust be positive \(\w+.py:\d+\)'),
        (1, tensor([0, -1]), "index_select: "),
        (1, tensor([0, 3]), "index_select: "),
        (2, tensor([1, 0]), "an integer is divided by zero"),
    ]:
        with pytest.raises(Exception, match=message):
            runner_of(model)(*good[:place], bad, *good[place + 1 :])
    assert runner_of(model_of(program, checks=False))(-torch.ones(3), *good[1:])[0].tolist() == [-1, -1]


def test_sizes_are_checked():
    dim = {0: Dim("n", max=8)}
    run = runner_of(model_of(torch.export.export(nn.MSELoss(), (randn(3), randn(3)), dynamic_shapes=(dim, dim))))
    with pytest.raises(Exception, match="dim 0 of 'target' must equal"):
        run(randn(3), randn(1))
    with pytest.raises(Exception, match=r"dim 0 of 'input' .* must be at most 8"):
        run(randn(9), randn(9))


def test_control_flow_and_sizes_that_depend_on_data():
    def function(x, at):
        chosen = torch.cond(x.sum() > 0, lambda x, at: x[at] * 2, lambda x, at: x[:2].cos(), (x, at))
        _, grown = torch.while_loop(
            lambda n, y: n < at[0], lambda n, y: (n + 1, y * 2 + x.index_select(0, n[None])), (tensor(0), x.clone())
        )
        return chosen, grown, x[x > 0].cumsum(0), x.narrow(0, 0, at[1].item()), x.unique()

    calls = [(tensor([1.0, -2, 3]), tensor([2, 1])), (-torch.ones(5), tensor([0, 0]))]
    model = assert_matches_eager(function, *calls, dynamic=True)
    assert {"If", "Loop", "NonZero"} <= set(operators_in(model))
    # The index is out of range in the loop's fourth run.
    with pytest.raises(Exception, match="index_select: "):
        runner_of(model)(-torch.ones(3), tensor([4, 0]))


def test_nodes_carry_their_module_and_source_line():
    model = model_of(export(Cache(), randn(1, 2, 2, 8), tensor([4, 1]), tensor(7)))
    (gemm,) = (node for node in model.graph.node if node.op_type == "Gemm")
    metadata = {entry.key: entry.value for entry in gemm.metadata_props}
    assert gemm.name.startswith("project/") and metadata["primref.module"] == "project"
    assert ".py:" in metadata["primref.source"]
    assert list(gemm.input[1:]) == ["project.weight", "project.bias"]


@pytest.mark.parametrize(
    ("make", "shape", "operator"),
    [
        (lambda: nn.Conv2d(4, 6, 3, 2, 1, groups=2), (2, 4, 9, 8), "Conv"),
        (lambda: nn.Conv1d(4, 6, 3, dilation=2), (4, 9), "Conv"),
        (lambda: nn.ConvTranspose2d(4, 6, 3, 2, 1, 1), (2, 4, 5, 6), "ConvTranspose"),
        (lambda: nn.Linear(4, 6), (2, 3, 4), "Gemm"),
        (lambda: nn.LayerNorm((3, 4)), (2, 3, 4), "LayerNormalization"),
        (lambda: nn.RMSNorm(4), (2, 3, 4), "RMSNormalization"),
        (lambda: nn.BatchNorm1d(3), (2, 3, 4), "BatchNormalization"),
        (lambda: nn.GroupNorm(2, 4), (2, 4, 5), "InstanceNormalization"),
        (lambda: nn.InstanceNorm1d(4, affine=True), (2, 4, 5), "InstanceNormalization"),
        (lambda: nn.GELU("tanh"), (2, 4), "Gelu"),
        (lambda: nn.Softmax(0), (2, 4), "Softmax"),
        (lambda: nn.MaxPool1d(3, 2), (2, 4, 9), "MaxPool"),
        (lambda: nn.AvgPool2d(3, 2, 1), (2, 4, 9, 8), "AveragePool"),
        (lambda: nn.Upsample(scale_factor=2), (2, 4, 5, 6), "Resize"),
        (lambda: nn.Upsample(size=(7, 4), mode="bilinear"), (2, 4, 5, 6), "Resize"),
        (lambda: nn.Upsample(scale_factor=3, mode="bicubic", align_corners=True), (2, 4, 5, 6), "Resize"),
        (lambda: nn.LSTM(4, 5, 2, batch_first=True, bidirectional=True), (2, 3, 4), "LSTM"),
        (lambda: nn.GRU(4, 5, 2, bias=False), (2, 3, 4), "GRU"),
        (lambda: nn.RNN(4, 5, nonlinearity="relu", bidirectional=True), (2, 3, 4), "RNN"),
    ],
)
def test_layers_stay_whole(make, shape, operator):
    layer = make().eval()
    for parameter in layer.parameters():
        parameter.data.normal_(0, 0.5)
    for dynamic in False, True:
        assert operator in operators_in(
            assert_matches_eager(layer, (randn(shape),), dynamic=dynamic, opset=23, **CLOSE)
        )


def test_a_convolution_of_any_size_keeps_its_bias():
    calls = (randn(2, 3, 8, 9),), (randn(1, 3, 5, 4),)
    model = assert_matches_eager(nn.Conv2d(3, 4, 3), *calls, dynamic=True, **CLOSE)
    assert [list(node.input[1:]) for node in model.graph.node if node.op_type == "Conv"] == [["weight", "bias"]]


def test_suppression_stays_whole():
    def call(count):
        corners = torch.randint(6, (count, 2)).float()
        # Some boxes are empty or turned around, and many scores are equal.
        return torch.cat([corners, corners + torch.randint(-1, 5, (count, 2))], 1), torch.randint(4, (count,)).float()

    for threshold in 0.0, 0.2, 0.5:
        model = assert_matches_eager(
            lambda boxes, scores: torchvision.ops.nms(boxes, scores, threshold),  # noqa: B023
            *map(call, (12, 15, 9, 14)),
            dynamic=True,
        )
        assert "NonMaxSuppression" in operators_in(model)


def test_an_overlap_is_compared_with_the_threshold_in_float64():
    boxes, scores = tensor([[0, 0, 5, 1.0], [0, 0, 1, 1], [7, 7, 8, 8]]), tensor([3.0, 2, 1])
    assert torchvision.ops.nms(boxes, scores, 0.2).tolist() == [0, 2]
    for to in "onnx", {"ops": ["onnx"], "without": ["torchvision.nms"]}:
        assert_matches_eager(lambda boxes, scores: torchvision.ops.nms(boxes, scores, 0.2), (boxes, scores), to=to)


def test_a_quantized_model_runs_on_integer_kernels(tmp_path):
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    layers = nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(128, 5)
    x = randn(2, 3, 8, 8)
    quantizer = x86.X86InductorQuantizer().set_global(x86.get_default_x86_inductor_quantization_config())
    prepared = prepare_pt2e(torch.export.export(nn.Sequential(*layers).eval(), (x,)).module(), quantizer)
    prepared(x)
    quantized = convert_pt2e(prepared)
    model = model_of(torch.export.export(quantized, (x,)))
    assert operators_in(model)["DequantizeLinear"] == operators_in(model)["QuantizeLinear"] + 3
    settings = onnxruntime.SessionOptions()
    settings.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    # Without this, a CPU that lacks VNNI may saturate its sums of products.
    settings.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    optimized = operators_in(onnx.load(tmp_path / "optimized.onnx"))
    assert (optimized["QLinearConv"], optimized["QGemm"]) == (2, 1), optimized
    (got,) = session.run(None, {session.get_inputs()[0].name: x.numpy()})
    torch.testing.assert_close(torch.from_numpy(got), quantized(x), rtol=0, atol=5e-3)


def test_complex_tensors_cross_as_pairs():
    class Rotary(nn.Module):
        def __init__(self):
            super().__init__()
            self.turns = nn.Buffer(randn(4, 3, dtype=torch.complex64).T)

        def forward(self, z):
            return z * self.turns, z.abs()

    model = assert_matches_eager(Rotary(), (randn(3, 4, dtype=torch.complex64),))
    assert shapes_of(model.graph.input) == {"z": [3, 4, 2]}


def test_random_draws_differ_from_run_to_run():
    run = runner_of(model_of(export(lambda x: (torch.rand_like(x), torch.rand_like(x)), torch.zeros(4000).half())))
    draws = torch.stack([*run(torch.zeros(4000).half()), *run(torch.zeros(4000).half())]).float()
    assert draws.min() >= 0 and draws.max() < 1 and abs(draws.mean() - 0.5) < 0.02
    assert (draws.corrcoef() - torch.eye(4)).abs().max() < 0.1


@pytest.fixture(scope="module")
def decoder():
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 4, "num_key_value_heads": 2}
    llama = transformers.LlamaModel(transformers.LlamaConfig(vocab_size=50, num_hidden_layers=1, **sizes)).eval()
    module = nn.Module()
    module.llama, module.forward = llama, lambda ids: llama(ids, use_cache=False)[0]
    program = torch.export.export(module, (torch.randint(50, (2, 5)),), dynamic_shapes=({0: Dim.AUTO, 1: Dim.AUTO},))
    ids = torch.randint(50, (3, 7))
    return program, ids, module(ids).detach()


@pytest.mark.parametrize("opset", range(18, 24))
@pytest.mark.parametrize("profile", ["onnx", "onnx-plain", "onnx-tensorrt"])
def test_a_decoder_runs_at_another_size_with_each_profile_and_opset(decoder, profile, opset):
    program, ids, expected = decoder
    model = model_of(program, to=profile, opset=opset)
    assert model.opset_import[0].version == opset
    if profile == "onnx-plain":
        got = torch.from_numpy(onnx.reference.ReferenceEvaluator(model).run(None, {"ids": ids.numpy()})[0])
    else:
        (got,) = runner_of(model)(ids)
    torch.testing.assert_close(got, expected, **CLOSE)


def test_a_vision_model_runs():
    model = torchvision.models.squeezenet1_1(num_classes=4).eval()
    assert_matches_eager(model, (randn(2, 3, 40, 40),), **CLOSE)


def test_profiles_decide_the_workarounds():
    def function(x, at):
        return torch.zeros(2, 3).index_add(0, at, x.sigmoid())

    program = export(function, randn(4, 3), tensor([0, 1, 0, 1]))
    found = {to: operators_in(model_of(program, to=to)) for to in ("onnx", "onnx-plain", "onnx-tensorrt")}
    assert [to for to in found if found[to]["ScatterND"]] == ["onnx-plain"]
    assert [to for to in found if found[to]["Sigmoid"]] == ["onnx-plain", "onnx-tensorrt"]

    own = {"ops": ["onnx"], "onnx": {"without": ["Gemm"]}}
    assert "MatMul" in operators_in(assert_matches_eager(nn.Linear(3, 2), (randn(4, 3),), to=own))
    with pytest.raises(NotImplementedError, match="needs ONNX's BitwiseAnd for int64"):
        model_of(export(lambda x: x & 5, tensor([1])), to="onnx-tensorrt")


def operators_of(profile):
    groups = json.loads((ROOT / "targets" / "onnx" / f"{profile}.json").read_text())["onnx"]["operators"]
    names = {"float32": "float", "float64": "double"}
    return {
        name: {f"tensor({names.get(dtype, dtype)})" for dtype in group["dtypes"] if "float8" not in dtype}
        for group in groups
        for name in group["names"]
    }


@pytest.mark.parametrize("opset", range(18, 24))
def test_the_profiles_list_only_what_the_specification_and_the_runtime_have(opset):
    kernels = [one for one in _pybind_state.get_all_opkernel_def() if one.provider == "CPUExecutionProvider"]
    for name, dtypes in operators_of("plain").items():
        if opset < {"Gelu": 20, "RMSNormalization": 23}.get(name, 0):
            continue
        data = onnx.defs.get_schema(name, opset).inputs[name == "Where"]
        assert dtypes <= set(data.types) and operators_of("tensorrt").get(name, set()) <= dtypes, name
        found = [
            kernel.type_constraints[data.type_str]
            for kernel in kernels
            if (kernel.op_name, kernel.domain) == (name, "") and data.type_str in kernel.type_constraints
            if kernel.version_range[0] <= opset <= kernel.version_range[1]
        ]
        assert not found or operators_of("runtime").get(name, dtypes) <= set().union(*found), name


def test_weights_can_go_beside_the_model(tmp_path):
    first, second = nn.Linear(40, 40), nn.Linear(40, 40)
    tied = nn.Sequential(first, nn.Linear(40, 40), second)
    second.weight = first.weight
    tied[1].weight = nn.Parameter(randn(41, 50)[1:, 5:45].T)
    x = randn(2, 40)
    torch.export.save(program := export(tied, x), tmp_path / "tied.pt2")
    primref_command("decompose", tmp_path / "tied.pt2", "--to", "onnx", "--external-data", "-o", tmp_path / "a.onnx")
    files = primref.torch.to_onnx(program, tmp_path / "b.onnx", external_data=True)
    assert files == [tmp_path / "b.onnx", tmp_path / "b.onnx.data"]
    for name in "ab":
        assert 2 * 6400 < (tmp_path / f"{name}.onnx.data").stat().st_size < 3 * 6400
        (got,) = onnxruntime.InferenceSession(tmp_path / f"{name}.onnx").run(None, {"input": x.numpy()})
        torch.testing.assert_close(torch.from_numpy(got), tied(x).detach(), **CLOSE)


def test_a_weight_is_not_held_in_memory(tmp_path):
    torch.export.save(
        export(nn.Embedding.from_pretrained(torch.ones(1 << 15, 1 << 10)), tensor([1])), tmp_path / "a.pt2"
    )
    command = [ROOT / "build" / "primref", "decompose", tmp_path / "a.pt2", "-o", tmp_path / "a.onnx"]
    measure = "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); print(resource.getrusage(-1).ru_maxrss)"
    kilobytes = int(subprocess.check_output([sys.executable, "-S", "-c", measure, *command]).split()[-1])
    assert (tmp_path / "a.onnx").stat().st_size > 128 << 20 and kilobytes < 100 << 10


def test_diff_runs_a_model_on_the_runtime():
    arguments = f"{EXAMPLE}.pt2", "--inputs", f"{EXAMPLE}.inputs.safetensors"
    primref_command("diff", *arguments, "--backend", "python:primref.conform.onnx:Onnx")
