"""Lowering for a chip's own op list, beside eager PyTorch: half precision, folding, ranks, complex numbers, reports."""

import json
import re

import primref
import primref.torch
import pytest
import torch
from exports import export
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

HALF_ONLY = {"dtypes": ["bool", "int32", "float16"]}


def graph_of(function, *inputs, **options):
    is_module = isinstance(function, nn.Module)
    program = torch.export.export(function, inputs, **options) if is_module else export(function, *inputs)
    return primref.torch.to_graph(program)


def ops_of(graph):
    return [node.op.split(".")[1] for node in graph.nodes]


def run(graph, *inputs):
    return torch.from_dlpack(primref.run(graph, *inputs, backend="reference"))


def frozen(module):
    for name, buffer in module.named_buffers():
        if "running" in name:
            buffer.uniform_(0.5, 1.5)
    return module.eval().requires_grad_(False)


def convolutions():
    layers = [nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.ConvTranspose2d(4, 5, 2)]
    return frozen(nn.Sequential(*layers, nn.BatchNorm2d(5), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(5, 2)))


def encoder():
    return frozen(nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True))


def test_rules_stop_at_addmm_and_softmax():
    program = torch.export.export(encoder().half(), (torch.ones(2, 5, 16).half(),))
    ours = ops_of(primref.decompose(primref.torch.to_graph(program), "core-aten"))
    assert (ours.count("addmm"), ours.count("_softmax"), ours.count("mm")) == (4, 1, 0)


def test_core_aten_keeps_an_embedding_bag():
    def bags(table, ids, offsets):
        return functional.embedding_bag(ids, table, offsets, padding_idx=-2)

    inputs = torch.randn(5, 3), torch.tensor([0, 3, 4, 3]), torch.tensor([0, 2])
    lowered = primref.decompose(graph_of(bags, *inputs), "core-aten")
    assert ops_of(lowered) == ["_embedding_bag"]
    assert_close(run(lowered, *inputs), bags(*inputs))


@pytest.mark.parametrize("target", ["core-aten", "prims", "explicit"])
def test_attention_of_a_dynamic_length_copies_no_scores(target):
    class Attend(nn.Module):
        def forward(self, x):
            return functional.scaled_dot_product_attention(x, x, x, is_causal=True)

    graph = graph_of(Attend(), torch.ones(1, 2, 4, 8), dynamic_shapes=({2: torch.export.Dim.DYNAMIC},))
    lowered = primref.decompose(graph, target)
    assert not {"cat", "clone"} & set(ops_of(lowered))
    for length in (7, 1, 0):
        x = torch.randn(1, 2, length, 8)
        assert_close(run(lowered, x), Attend()(x))


@pytest.mark.parametrize("length", [0, 1, 3])
def test_a_trapezoid_of_a_dynamic_length_gives_the_sign_of_eagers_zero(length):
    class Area(nn.Module):
        def forward(self, y):
            return torch.trapezoid(y, dx=-1)

    lowered = primref.decompose(graph_of(Area(), torch.ones(4), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},)))
    y = torch.ones(length)
    assert str(run(lowered, y)) == str(Area()(y))


@pytest.mark.parametrize("base", ["accelerator", "explicit"])
@pytest.mark.parametrize("make, shape", [(encoder, (2, 5, 16)), (convolutions, (2, 3, 6, 6))])
def test_a_target_with_only_float16_takes_whole_models_and_is_told(base, make, shape):
    model, x = make().half(), torch.randn(shape).half()
    with pytest.warns(UserWarning, match="lose precision.*_norm"):
        lowered = primref.torch.decompose(torch.export.export(model, (x,)), {"ops": [base], **HALF_ONLY})
    values = [node.meta.get("val") for node in lowered.graph.nodes]
    assert torch.float32 not in {value.dtype for value in values if torch.is_tensor(value)}
    assert_close(lowered.module()(x), model(x), rtol=2e-2, atol=2e-2)


@pytest.mark.filterwarnings("ignore")
def test_without_float32_nothing_goes_far_wrong_unnoticed():
    target, x = {"ops": ["accelerator"], **HALF_ONLY}, torch.tensor([300.0, -300.0]).half()
    normalize = primref.decompose(graph_of(lambda x: functional.layer_norm(x, [2]), x), target)
    with pytest.raises(NotImplementedError, match="beyond float16"):
        run(normalize, x)
    for function in [lambda x: (x.float() / 1e6).half(), lambda x: (x.float() * 7.3).int()]:
        with pytest.raises(NotImplementedError, match="has no float32"):
            primref.decompose(graph_of(function, x), target)
    with pytest.raises(NotImplementedError, match="has no float32"):
        primref.decompose(graph_of(lambda x: x + 1, x.float()), target)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x + 1e5).log().half(),
        lambda x: (x + -1e5).abs().sqrt().half(),
        lambda x: (500_000.0**x).half(),
        lambda x: (1e-10**x).half(),
        lambda x: torch.where(x > 0, x, 1e6).log().half(),
        lambda x: x.clamp(min=1e6).log().half(),
        lambda x: x + 1e5 > 7e4,
        lambda x: x - 1e5,
        lambda x: x.masked_fill(x > 0, -1e9),
        lambda x: x.masked_fill(x > 0, -1e9).half(),
        lambda x: torch.where(x > 0, x, 1e6) > 1e5,
        lambda x: x + 1e5 == 2e5,
        lambda x: (x + 1e5 - 1e5).exp().half(),
        lambda x: torch.where(x > 0, -1e5, -2e5).softmax(-1).half(),
        lambda x: (x + torch.where(x > 0, -1e5, 0)).softmax(-1).half(),
        lambda x: (x + torch.where(x > 0, -1e9, 0) + torch.where(x > 1, -1e9, 0)).softmax(-1).half(),
        lambda x: torch.cond(x.sum() > 0, lambda y: y.log(), lambda y: y.sqrt(), (torch.where(x > 0, x, 1e6),)).half(),
        lambda x: torch.cond(x.sum() > 0, lambda y: torch.where(y > 0, y, 1e6), lambda y: y * 2, (x,)).log().half(),
    ],
)
def test_without_float32_a_number_beyond_float16_is_not_computed_with(function):
    graph = graph_of(lambda x: function(x.float()), torch.ones(3).half())
    with pytest.raises(NotImplementedError, match="has no float32"):
        primref.decompose(graph, {"ops": ["accelerator", "higher_order.cond"], **HALF_ONLY})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.masked_fill(x < 0, -1e9).softmax(-1),
        lambda x: (x + torch.where(x < 0, torch.finfo(x.dtype).min, 0)).softmax(-1),
        lambda x: (x * 5 - 20 + torch.where(x < 9, -1e9, 0)).softmax(-1),
        lambda x: x.clamp(-1e9, 1e9) * 2,
        lambda x: x / (x.abs() + 1e-12),
    ],
)
def test_without_float32_masks_bounds_and_epsilons_still_fit(function):
    x = torch.tensor([0.5, -1, 0, 2]).half()
    lowered = primref.decompose(
        graph_of(lambda x: function(x.float()).half(), x), {"ops": ["accelerator"], **HALF_ONLY}
    )
    assert_close(run(lowered, x), function(x.float()).half(), rtol=4e-3, atol=1e-4)


def test_folding_weights_leaves_no_node_without_an_input():
    model, x = convolutions(), torch.randn(2, 3, 6, 6)
    target = {"ops": ["accelerator", "relu", "mean", "addmm"], "without": ["sqrt"]}
    lowered = primref.torch.decompose(torch.export.export(model, (x,)), target, fold="weights")
    ops = [node.target.__name__.split(".")[0] for node in lowered.graph.nodes if node.op == "call_function"]
    computing = [op for op in ops if op not in ("view_copy", "clone")]
    assert computing == ["convolution", "relu", "convolution", "mean", "addmm"]
    assert not any("running" in name for name in lowered.state_dict)
    assert_close(lowered.module()(x), model(x))


def test_small_constants_are_folded_and_written_weights_are_not(tmp_path):
    class Masked(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("steps", torch.ones(4))

        def forward(self, x):
            self.steps.add_(1)
            return x.tril() * self.steps.sqrt()

    x = torch.randn(4, 4)
    torch.export.save(torch.export.export(Masked(), (x,)), tmp_path / "model.pt2")
    graph = primref.load(tmp_path / "model.pt2")
    assert "arange" in ops_of(primref.decompose(graph, "accelerator", fold="none"))
    for fold in (None, "weights"):
        primref.save(primref.decompose(graph, "accelerator", fold=fold), tmp_path / "lowered.json")
        lowered, model = primref.load(tmp_path / "lowered.json"), Masked()
        assert "arange" not in ops_of(lowered)
        executor = primref.Executor(lowered)
        for _ in range(2):
            assert_close(torch.from_dlpack(executor.run(x)), model(x))


def test_one_report_has_every_need_and_the_fewest_additions():
    graph = graph_of(encoder(), torch.ones(2, 5, 16))
    with pytest.raises(NotImplementedError, match=r"(?s)does not take aten\.erf.*lowered from aten\.gelu") as error:
        primref.decompose(graph, {"ops": ["aten.permute"], "layouts": False})
    additions = json.loads(re.search(r"are (\[.*\])", str(error.value))[1])
    primref.decompose(graph, {"ops": ["aten.permute", *additions], "layouts": False})
    for op in additions:
        with pytest.raises(NotImplementedError):
            primref.decompose(graph, {"ops": ["aten.permute", *set(additions) - {op}], "layouts": False})
    limited = {"ops": ["prims"], "without": ["exp", "sqrt"], "limits": [{"op": "bmm", "dtypes": ["int32"]}]}
    with pytest.raises(NotImplementedError, match=r"(?s)limits bmm.*take aten\.exp.*take aten\.sqrt"):
        primref.decompose(graph, limited)


@pytest.mark.parametrize(
    "op, function",
    [
        ("vdot", lambda x: torch.vdot(x, x)),
        ("dropout", lambda x: torch.dropout(x, 0.5, False) * 2),
        ("conj_physical", lambda x: torch.conj_physical(x) * 2),
        ("linalg_vector_norm", lambda x: torch.linalg.vector_norm(x, dtype=torch.float16)),
    ],
)
def test_a_ref_that_is_limited_to_float32_takes_half_precision(op, function):
    x, target = torch.tensor([3.0, 4.0]).half(), {"ops": ["prims", op], "limits": [{"op": op, "dtypes": ["float32"]}]}
    assert_close(run(primref.decompose(graph_of(function, x), target), x), function(x))


def test_a_listed_op_that_reads_layouts_is_lowered_where_those_go():
    def factors(x):
        return torch.ops.aten._linalg_det(x.t())[1]

    def scattered(x):
        return torch.as_strided_scatter(x.t(), -x[0], [3], [1])

    x = torch.randn(3, 3)
    for function in (factors, scattered):
        target = {"ops": ["explicit", "_linalg_det", "as_strided_scatter"]}
        assert_close(run(primref.decompose(graph_of(function, x), target), x), function(x))


def test_a_target_needs_only_the_ops_of_the_result():
    graph = graph_of(nn.Sequential(nn.Embedding(5, 2), nn.ReLU(inplace=True)), torch.tensor([1]))
    lowered = primref.decompose(graph, {"ops": ["index", "relu"], "asserts": "drop", "mutation": False})
    assert ops_of(lowered) == ["index", "relu"]


def test_without_layouts_a_listed_view_stands_for_its_copy():
    def reshaped(x):
        return functional.dropout(x.transpose(0, 1), training=False).reshape(6, 4).flatten().unsqueeze(0) * 2

    x, ops = torch.randn(2, 3, 4), ["transpose", "dropout", "reshape", "flatten", "unsqueeze", "mul"]
    lowered = primref.decompose(graph_of(reshaped, x), {"ops": ops, "layouts": False})
    assert "transpose_copy" in ops_of(lowered)
    assert_close(run(lowered, x), reshaped(x))


@pytest.mark.parametrize("base", ["accelerator", "explicit"])
@pytest.mark.parametrize("most", [3, 4])
def test_ranks_are_limited_by_reshaping(base, most):
    def shuffled(x):
        y = x.view(2, 3, 2, 2, 5).permute(4, 0, 3, 1, 2)
        y = torch.cat([y, y[:, :, :1] * y.amax((0, 3), keepdim=True)[:, :, :1]], 2).cumsum(3).softmax(1)
        return y[:, :, torch.arange(3).flip(0)].sum((1, 4)).flatten(1)

    x = torch.randn(6, 20)
    lowered = primref.decompose(graph_of(shuffled, x), {"ops": [base], "max_rank": most})
    assert max(len(value.shape) for node in lowered.nodes for value in node.outputs) <= most
    assert_close(run(lowered, x), shuffled(x))


@pytest.mark.parametrize("back", [False, True])
def test_a_chip_without_complex_numbers_gets_an_stft(back):
    def spectrogram(x):
        window = torch.hann_window(32)
        spectra = torch.stft(x, 32, 8, window=window, return_complex=True)
        return torch.istft(spectra * spectra / (spectra.abs() + 1), 32, 8, window=window) if back else spectra.abs()

    x = torch.randn(2, 96)
    lowered = primref.decompose(graph_of(spectrogram, x), "accelerator")
    assert_close(run(lowered, x), spectrogram(x), rtol=1e-4, atol=1e-4)


def test_a_listed_ref_keeps_a_number_that_it_has_no_tensor_overload_for():
    x = torch.tensor([7, -7])
    graph = graph_of(lambda x: torch.ops.aten.floor_divide.Scalar(x, 2), x)
    assert_close(run(primref.decompose(graph, {"ops": ["explicit", "floor_divide"]}), x), x // 2)


def test_among_many_written_inputs_an_overlap_is_still_refused():
    memory = torch.zeros(80)
    parts = list(memory.split(2))
    graph = primref.trace(lambda parts: [primref.ops.aten.add_(part, 1) for part in parts], parts)
    primref.run(graph, parts)
    assert torch.equal(memory, torch.ones(80))
    with pytest.raises(RuntimeError, match="shares memory"):
        primref.run(graph, [*parts[:-1], memory[11:13]])


def test_padding_is_not_watched_for_overflow_and_broadcasts_again():
    def picked(x):
        return (x[x != 2**31 - 1] + 1)[:, None] * torch.arange(2)

    x = torch.tensor([2**31 - 1, 1, 2])
    lowered = primref.decompose(graph_of(picked, x), "accelerator")
    assert "expand_copy" not in ops_of(lowered)
    assert_close(run(lowered, x), picked(x))
