"""Recurrent layers, vision ops, mixtures of experts, linear algebra and special functions, beside eager PyTorch."""

import math

import primref
import primref.torch
import pytest
import torch
import torch.nn.functional as F
import torchvision
from exports import Function, assert_keeps_meaning, nodes_in, ops_in, saved_and_loaded
from primref.ops import aten
from torch import nn
from torch.export import Dim

pytestmark = pytest.mark.filterwarnings("ignore")

RANDOM = torch.Generator().manual_seed(0)


def normal(*shape):
    return torch.randn(shape, generator=RANDOM)


@pytest.mark.parametrize(
    "name, options",
    [("lstm", {"proj_size": 2, "bidirectional": True}), ("gru", {"num_layers": 2}), ("rnn_relu", {"bias": False})],
)
@torch.no_grad()
def test_a_recurrent_layer_is_a_loop_over_a_dynamic_length(name, options):
    torch.manual_seed(0)
    layer = {
        "lstm": nn.LSTM,
        "gru": nn.GRU,
        "rnn_relu": lambda *sizes, **rest: nn.RNN(*sizes, nonlinearity="relu", **rest),
    }[name](3, 4, **options)
    rows = layer.num_layers * (1 + layer.bidirectional)
    state = [normal(rows, 2, layer.proj_size or 4), normal(rows, 2, 4)] if name == "lstm" else normal(rows, 2, 4)
    weights = [weight.detach() for weight in layer._flat_weights]

    def function(x, state, weights):
        return getattr(aten, name).input(
            x, state, weights, layer.bias, layer.num_layers, 0.0, False, layer.bidirectional, False
        )

    graph = primref.decompose(
        primref.trace(function, primref.placeholder("float32", [primref.symbol("n"), 2, 3]), state, weights)
    )
    assert "higher_order.while_loop" in ops_in(graph) and len(graph.nodes) < 100
    for length in (1, 7):
        x = normal(length, 2, 3)
        output, last = layer(x, state)
        actual = [torch.from_dlpack(result) for result in primref.run(graph, x, state, weights)]
        torch.testing.assert_close(actual, [output, *(last if name == "lstm" else [last])])


def resamples(x):
    theta = x.flatten(1)[:, :6].reshape(-1, 2, 3)
    grid = F.affine_grid(theta, [x.size(0), 4, 5, 6], align_corners=False)
    return (
        F.grid_sample(x, grid, "bicubic", "reflection", align_corners=True),
        F.interpolate(x, (3, 4), mode="bicubic", antialias=True),
        F.interpolate(x, scale_factor=0.6, mode="bilinear", antialias=True),
        F.interpolate(x, (5, 9), mode="nearest-exact"),
        F.unfold(x, 3, padding=1, stride=2),
    )


def detects(x):
    corners = x[0, :2].flatten(1)[:, :12].t().abs() * 3
    boxes = torch.cat([corners, corners + 2], 1)
    kept = torchvision.ops.nms(boxes, x[1, 0].flatten()[:12], 0.2)
    rois = F.pad(boxes, (1, 0), value=1.0)
    offsets = x[:, :2].repeat(1, 4, 1, 1)[..., 1:, 1:]
    weight = x[:2, :, :2, :2]
    return kept, torchvision.ops.roi_align(x, rois, (2, 3), 0.8), torchvision.ops.deform_conv2d(x, offsets, weight)


def solves(x):
    a = x @ x.mT + torch.eye(x.size(1))
    return (
        torch.linalg.cholesky(a),
        torch.linalg.solve(a, x),
        torch.linalg.slogdet(a)[1],
        torch.linalg.matrix_exp(-a / 8),
    )


def ranks(x):
    rounded = (x * 2).round() + 0.0
    return (
        *rounded.unique(return_inverse=True, return_counts=True),
        x.median(1)[0],
        x.quantile(0.3, 0),
        rounded.mode()[0],
    )


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (resamples, [(2, 4, 9, 11), (3, 4, 12, 8)]),
        (detects, [(2, 4, 9, 11), (3, 4, 12, 8)]),
        (solves, [(2, 5, 6), (3, 12, 4)]),
        (ranks, [(4, 9), (7, 5)]),
    ],
)
def test_a_family_at_other_sizes(function, shapes):
    calls = [(normal(*shape),) for shape in shapes]
    assert_keeps_meaning(function, *calls, dynamic=True, routes=("prims", "core-aten"), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("rows", "experts"), [(512, 64), (4, 64), (100, 7)])
@pytest.mark.parametrize("target", ["prims", "accelerator"])
def test_a_mixture_of_experts_does_not_run_every_expert_on_every_row(rows, experts, target):
    x, weights = normal(rows, 16), normal(experts, 16, 8)
    offsets = torch.zeros(experts, dtype=torch.int32)
    graph = primref.trace(
        lambda x, weights, offs: primref.ops.transformers.grouped_mm_fallback(x, weights, offs), x, weights, offsets
    )
    lowered = primref.decompose(graph, target)
    products = [node for node in nodes_in(lowered) if node.op.endswith("mm.default")]
    assert 0 < sum(math.prod(node.outputs[0].shape) for node in products) <= 2 * (rows + experts) * 8
    for chosen in (torch.randint(experts, (rows,), generator=RANDOM).sort()[0], torch.full((rows,), experts // 2)):
        offsets = chosen.bincount(minlength=experts).cumsum(0).int()
        actual = torch.from_dlpack(primref.run(lowered, x, weights, offsets))
        torch.testing.assert_close(actual, torch.einsum("ri,rio->ro", x, weights[chosen]))


def spread(low, high):
    """Logarithmically, with as many digits as float32 has."""
    return torch.logspace(math.log10(low), math.log10(high), 400).double()


WIDE = torch.cat([spread(1e-30, 1e30), spread(0.1, 30)])
SHARES = torch.cat([spread(1e-30, 0.99), 1 - spread(1e-7, 0.9).float().double()]).float().double()


@pytest.mark.parametrize(
    ("name", "x", "floor"),
    [
        ("lgamma", WIDE, 0),
        ("lgamma", -spread(0.013, 20.3), 4),
        ("digamma", WIDE, 2),
        ("erfc", torch.cat([spread(1e-9, 9), -spread(1e-9, 9)]), 0),
        ("special_erfcx", WIDE, 0),
        ("erfinv", SHARES, 0),
        ("special_ndtri", SHARES, 0),
        ("special_log_ndtr", torch.cat([-spread(1e-9, 1e15), spread(1e-9, 1)]), 0),
        ("special_i0e", WIDE, 0),
        ("special_i1e", -WIDE, 0),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_special_function_keeps_its_digits(name, x, floor, dtype):
    """Near a zero that no formula takes out, the error is that of a value of the size `floor`."""
    expected = getattr(torch.ops.aten, name)(x)
    actual = torch.from_dlpack(getattr(aten, name)(x.to(dtype))).double()
    ulps = (actual - expected).abs() / expected.abs().clamp(min=floor or 1e-300) / torch.finfo(dtype).eps
    assert ulps.max() <= 32, (x[ulps.argmax()], ulps.max())


@torch.no_grad()
def test_batch_statistics_are_updated_at_a_dynamic_size_that_may_be_empty():
    model = Function(nn.BatchNorm1d(3)).train()
    program = torch.export.export(model, (normal(4, 3),), dynamic_shapes=(({0: Dim("n", min=0)},),))
    graph = primref.decompose(saved_and_loaded(program))
    state = {one.name: model.state_dict()[one.target].clone() for one in graph.inputs if one.role == "buffer"}
    x = normal(5, 3)
    torch.testing.assert_close(torch.from_dlpack(primref.run(graph, x, **state)), model(x))
    torch.testing.assert_close([*state.values()], [*model.buffers()])
