"""Where ONNX Runtime computes otherwise than PyTorch, the default profile's models still give PyTorch's results."""

import math

import primref.conform
import pytest
import torch
import torch.nn.functional as F
from exports import export
from onnx_models import assert_matches_eager, model_of, operators_in, runner_of
from torch import nn, tensor

pytestmark = pytest.mark.filterwarnings("ignore")

NAN, INF = math.nan, math.inf
BACKEND = "python:primref.conform.onnx:Onnx"
EXACTLY = {"rtol": 0, "atol": 0}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def with_extremes(*shape):
    """Calls with ordinary values, and with one NaN or infinity among them."""
    calls = [(torch.randn(shape),)]
    for extreme in NAN, INF, -INF:
        x = torch.randn(shape)
        x.view(-1)[x.numel() // 3] = extreme
        calls.append((x,))
    return calls


def test_the_goldens_and_generated_cases_conform(tmp_path):
    for cases in {"shard": "1/8"}, {"generate": 300}, {"programs": 60}:
        report = primref.conform.assert_conforms(BACKEND, failures=tmp_path, **cases)
        assert report.data["passed"] > 2 * report.data["skipped"]


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_integer_division_and_reductions_wrap(dtype):
    least, most = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    x, y = tensor([least, 7, -7, most], dtype=dtype), tensor([-1, -1, 2, -3], dtype=dtype)
    model = assert_matches_eager(
        lambda x, y: (x[1:] // y[1:], x[1:] % y[1:], x.abs().sum(dtype=dtype), x[1:].prod(dtype=dtype), 1 // y * y),
        (x, y),
    )
    assert "ReduceProd" not in operators_in(model)


def test_the_least_integer_divided_by_minus_one_does_not_end_the_process():
    x = tensor([-(2**63)])
    program = export(lambda x, y: (x.div(y, rounding_mode="trunc"), x % y), x, tensor([2]))
    assert [y.item() for y in runner_of(model_of(program))(x, tensor([-1]))] == [-(2**63), 0]


def test_a_quotient_of_one_is_not_merged_with_a_product():
    one = torch.ones((), dtype=torch.int64)
    assert_matches_eager(
        lambda x, y: (one.div(x, rounding_mode="trunc") * y, (x.new_ones(2) * 1).fmod(-7)), (tensor(2), tensor(10))
    )


def test_extremes_keep_nans():
    index = tensor([0, 1, 0, 1, 2, 2, 0, 1] * 8)
    assert_matches_eager(
        lambda x: (
            x.amax(1),
            x.amin((0, 1)),
            x.argmax(1),
            x.sort(descending=True, stable=True),
            torch.zeros(3, 40).index_reduce(0, index, x, "amax"),
            torch.zeros(3, 40).scatter_reduce(0, index[:, None].expand_as(x), x, "amin", include_self=False),
            x.clamp(min=0),
            x.clamp(-1, 1),
            F.hardswish(x),
        ),
        *with_extremes(64, 40),
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.MaxPool2d(3, 2, 1),
        lambda: nn.MaxPool2d(3, 2, ceil_mode=True),
        lambda: nn.Sequential(nn.ConstantPad2d(1, 0), nn.MaxPool2d(2)),
        lambda: nn.Sequential(nn.ConstantPad2d(1, 0), nn.AvgPool2d(3, 1, 1, count_include_pad=False)),
        lambda: nn.Sequential(nn.Conv2d(16, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        lambda: nn.Sequential(nn.Conv2d(16, 16, 1), nn.ReLU6()),
        lambda: nn.Sequential(nn.Conv2d(16, 16, 1), nn.Hardsigmoid()),
        lambda: nn.Sequential(nn.Linear(10, 10), nn.ReLU(), nn.Hardtanh(-1, 0.5)),
        lambda: nn.Sequential(nn.GroupNorm(4, 16), nn.LeakyReLU()),
        lambda: nn.Sequential(nn.LayerNorm(10), nn.SiLU()),
        lambda: nn.Upsample(scale_factor=3),
        lambda: nn.Upsample((19, 10), mode="bilinear", align_corners=True),
    ],
)
def test_layers_keep_nans_and_infinities_when_the_runtime_fuses_them(make):
    assert_matches_eager(make().eval(), *with_extremes(2, 16, 10, 10), (torch.full((2, 16, 10, 10), -INF),))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_recurrent_layers_keep_nans(kind):
    assert_matches_eager(kind(6, 20).eval(), *with_extremes(4, 3, 6))


def test_nearest_upsampling_follows_the_kernel_that_the_layout_picks():
    x = torch.randn(1, 5, 2, 3, 2)
    for layout in torch.contiguous_format, torch.channels_last_3d:
        assert_matches_eager(nn.Upsample(scale_factor=(0.5, 1.2, 0.7)), (x.contiguous(memory_format=layout),))


def test_a_row_that_is_all_masked_attends_to_nothing():
    q, mask = torch.randn(1, 2, 3, 4), tensor([[True, False, True], [False] * 3, [True] * 3])
    assert_matches_eager(lambda q, mask: F.scaled_dot_product_attention(q, q, q, mask), (q, mask))


def test_where_keeps_the_sign_of_zero():
    zeros, choice = tensor([-0.0, 0.0, -0.0, 0.0]), tensor([True, True, False, False])
    assert_matches_eager(
        lambda c, x, y: (
            [1 / z for z in (x.where(c, y), x.where(c, 1), torch.where(c, 1, x), x.where(~c, -0.0))]
            + [1 / torch.where(c[:, None], torch.ones(4, 3), x[:, None])]
        ),
        (choice, zeros, -zeros),
        (choice, zeros, zeros),
    )


def test_small_results_keep_their_digits():
    x = tensor([-20.0, -17.5, -60, 1e-9, 3])
    assert_matches_eager(lambda x: (x.sigmoid(), F.silu(x), x.expm1(), x.abs().log1p()), (x,), rtol=1e-6, atol=0)
    angles = torch.arange(-40, 40, dtype=torch.float64) * math.pi / 2
    assert_matches_eager(lambda x: (x.sin(), x.cos(), x.atan2(x.flip(0)), x.erf()), (angles,), rtol=1e-15, atol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_rounded_after_each_op(dtype):
    x = torch.randn(64).to(dtype)
    assert_matches_eager(
        lambda x, y: ((x + 1000) - 1000, x * x * x - x, y.to(dtype).float() - y, (x / 3).abs().float()),
        (x, torch.randn(64)),
        **EXACTLY,
    )


@pytest.mark.parametrize("dynamic", [False, True])
def test_an_adding_scatter_loses_nothing_on_two_threads(dynamic):
    def call(rows):
        return torch.randint(5, (rows,), dtype=torch.int32), torch.randn(rows, 48)

    calls = [call(20_000), *[call(30)] * dynamic]
    assert_matches_eager(
        lambda at, x: x.new_zeros(5, x.shape[1]).index_add(0, at, x), *calls, dynamic=dynamic, **EXACTLY
    )


def test_the_last_write_to_a_place_counts():
    at, values = torch.randint(3, (5000,), dtype=torch.int32), torch.randn(5000, 16)
    last = [int((at == place).nonzero()[-1]) for place in range(3)]
    model = model_of(export(lambda at, x: torch.zeros(3, 16).index_put((at,), x), at, values))
    assert torch.equal(runner_of(model)(at, values)[0], values[last])


def test_float64_keeps_its_digits():
    def function(x, y):
        return torch.fft.fft(x), torch.fft.fft(x[:1025]), y / 3 @ y * 0.1, y @ y / 0

    x, y = torch.randn(2048, dtype=torch.float64), torch.randn(3, 3, dtype=torch.float64)
    assert_matches_eager(function, (x, y), rtol=0, atol=1e-11)


@pytest.mark.parametrize("opset", [18, 20])
def test_fourier_transforms_of_any_length(opset):
    def transforms(x):
        return torch.fft.rfft(x, norm="ortho"), torch.fft.ifft2(torch.complex(x, -x * x))

    calls = (torch.randn(3, 400),), (torch.randn(2, 1031),)
    assert "DFT" in operators_in(assert_matches_eager(transforms, *calls, dynamic=True, opset=opset, atol=1e-5, rtol=0))
    assert "DFT" not in operators_in(assert_matches_eager(transforms, calls[0], opset=opset, atol=1e-5, rtol=0))
