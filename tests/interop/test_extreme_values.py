"""Infinities, NaNs, signed zeros and intermediate values beyond a dtype's range, beside eager PyTorch."""

import itertools
from math import inf, nan

import primref
import primref.torch
import pytest
import torch
from exports import assert_keeps_meaning, export
from primref.ops import aten
from torch import tensor

pytestmark = pytest.mark.filterwarnings("ignore")

ROUTES = ("prims", "core-aten", "explicit", "accelerator")
RELATIVE = {"rtol": 2e-5, "atol": 0, "equal_nan": True}
SPECIAL = [0.0, -0.0, 0.5, 1.0, -1.0, 2.0, -2.0, inf, -inf, nan]


def grid(parts):
    return tensor([complex(*pair) for pair in itertools.product(parts, parts)])


def assert_same_parts(function, *inputs, to="prims"):
    """Each part is close, NaN where PyTorch's is, and a zero of the same sign."""
    program = export(function, *inputs)
    graph = primref.decompose(primref.torch.to_graph(program), to)
    results = torch.from_dlpack(primref.run(graph, *inputs)), primref.torch.decompose(program, to).module()(*inputs)
    expected = torch.view_as_real(function(*inputs))
    has_sign = (expected == 0) & ~expected.isnan().any(-1, keepdim=True)
    for result in map(torch.view_as_real, results):
        torch.testing.assert_close(result, expected, rtol=2e-5, atol=5e-6, equal_nan=True)
        assert torch.equal(result.signbit()[has_sign], expected.signbit()[has_sign])


@pytest.mark.parametrize("names", ["asin acos atan asinh acosh atanh", "tan sinh cosh exp2 log10 rsqrt reciprocal"])
def test_complex_functions_at_their_special_points(names):
    def function(z):
        return torch.stack([getattr(torch, name)(z) for name in names.split()])

    assert_same_parts(function, grid(SPECIAL))
    assert_same_parts(function, grid([0.0, -0.0, 0.5, 2.0, -2.0])[7:], to="core-aten")


def test_complex_inverses_of_huge_and_tiny_parts():
    z = grid([1e-30, 1.0, -3e8, 3e38])
    assert_keeps_meaning(lambda z: (z.asin(), z.acosh(), z.atanh()), (z,), routes=("prims",), **RELATIVE)


def test_complex_arithmetic_on_infinite_parts():
    def function(a, b):
        return torch.stack([a + b, a - b, a * b, a / b, a**b, a**0, a**1, 1**a, a.lerp(b, 0.25), a.logaddexp(b)])

    z = grid([0.0, 1.0, -2.0, inf, -inf, nan])
    assert_same_parts(function, z.repeat(len(z)), z.repeat_interleave(len(z)))


def test_a_complex_zero_to_the_power_zero():
    z = torch.zeros(2, dtype=torch.complex64)
    assert_keeps_meaning(lambda z: (z**z, z**0, 0**z, 1 ** (z + inf)), (z,), routes=ROUTES[:3], **RELATIVE)


def test_core_aten_keeps_the_sign_of_each_zero_part():
    parts = torch.view_as_real(grid([0.0, -0.0, 2.0, -2.0])).repeat(3, 1)
    assert_same_parts(lambda x: torch.complex(x[:, 0], x[:, 1]), parts, to="core-aten")


def test_a_complex_running_sum_makes_the_turns_of_a_loop():
    z = torch.randn(3, 40, dtype=torch.complex128, generator=torch.Generator().manual_seed(0))
    z.imag.mul_(9)
    assert_keeps_meaning(lambda z: z.logcumsumexp(1), (z,), routes=("prims",))


def test_half_precision_beside_a_complex_number_is_refused():
    with pytest.raises(NotImplementedError, match="float16 beside a complex number"):
        aten.mul(torch.ones(2).half(), 1j)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_spread_whose_squares_leave_the_range(dtype):
    rows = [[0, 0, 1e20, 0], [1e18, -1e18] * 2, [1e-24, -1e-24] * 2, [3e38] * 4, [0.1] * 4, [1e-30, 3e-30] * 2]
    x = tensor(rows + [[1e8, 1e8 + 8] * 2, [2e38, -1e38] * 2], dtype=dtype).repeat(1, 250)
    tolerances = RELATIVE | {"rtol": 2e-5 if dtype == torch.float32 else 1e-2}
    assert_keeps_meaning(lambda x: (x.var(1), x.std(1), torch.std_mean(x.abs(), 1)), (x,), routes=ROUTES, **tolerances)


def test_a_sum_that_overflows_only_on_the_way():
    inputs = tensor([3e38, 3e38, -3e38]).diag(), tensor([1e308] * 3, dtype=torch.float64)
    assert_keeps_meaning(lambda x, y: (x.trace(), torch.var_mean(y)), inputs, routes=ROUTES[:3], **RELATIVE)


def test_each_part_of_a_complex_variance_has_its_own_quotient():
    z = tensor([[1 + 1j, 2 + 1j], [1 + 1j, 2 + 2j]])
    assert_keeps_meaning(lambda z: z.var(1, correction=2), (z,), routes=("prims",), **RELATIVE)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_a_running_product_overflows_only_as_a_loop_does(dtype):
    big = 1e300 if dtype == torch.float64 else 2.0**100
    rows = [[0, big, big], [1 / big, big, big], [big, big, 1 / big], [1 / big, 1 / big, -big], [0] + [3] * 200]
    rows += [[big] * 12 + [1 / big] * 12 + [0], [1 / big] * 12 + [big] * 12 + [inf], [1 / big, -inf, 1 / big, 1 / big]]
    x = tensor([row + [1] * (201 - len(row)) for row in rows], dtype=dtype)
    assert_keeps_meaning(lambda x: x.cumprod(1), (x,), (x[:2, :3],), dynamic=True, routes=ROUTES[:3], **RELATIVE)


def test_the_norm_of_one_element():
    assert_keeps_meaning(lambda x: x.norm(dim=1), (tensor([[1e20], [-1e-30]]),), routes=ROUTES, **RELATIVE)


def test_the_largest_difference_beside_a_nan():
    x = tensor([[nan, 1, 2], [0, 0, nan]])
    assert_keeps_meaning(lambda x: (torch.cdist(x, x, inf), torch.pdist(x, inf)), (x,), routes=("prims",), **RELATIVE)


def test_a_product_with_an_alpha_of_zero_is_skipped():
    def function(x, y):
        return x.addmm(y, y, alpha=0), x.addbmm(y[None], y[None], alpha=0, beta=0)

    assert_keeps_meaning(function, (torch.ones(2, 2), torch.full((2, 2), inf)), routes=ROUTES)


def test_a_dim_that_turns_out_to_be_one_meets_a_sum():
    graph = primref.trace(
        lambda x, y: aten.tensordot(x, y, [0], [0]),
        *[primref.placeholder("float32", [primref.symbol(name)]) for name in "mn"],
    )
    for x, y in [([inf], [1.0, -2.0]), ([1.0, -2.0], [inf]), ([1.0, 2.0], [3.0, 4.0])]:
        result = primref.run(primref.decompose(graph), tensor(x), tensor(y))
        assert result.tolist() == torch.tensordot(tensor(x), tensor(y), 1).item()


def test_trigamma_below_zero():
    x = tensor([-1, -2, -0.5, -100.3, -inf, 0, inf])
    assert_keeps_meaning(lambda x: x.polygamma(1), (x,), routes=("prims",), **RELATIVE)


def test_fake_quantization_of_any_value():
    def function(x, scale, zero):
        by_channel = [torch.fake_quantize_per_channel_affine(x, scale, z, 0, -5, 255) for z in (zero, zero.int())]
        by_tensor = torch.fake_quantize_per_tensor_affine(x, scale[0], zero[0] * 100, -5, 255)
        return by_channel, by_tensor, torch.fake_quantize_per_tensor_affine(x, 0.1, 3, -5, 255)

    x = tensor([[nan, inf, -inf, 1e30, 1e12, 0.26, 0.44, -0.01]])
    assert_keeps_meaning(function, (x, tensor([0.1]), tensor([3.337])), routes=ROUTES[:3], equal_nan=True)


@pytest.mark.parametrize("target", ["core-aten", "accelerator"])
def test_a_target_without_bit_views_refuses_the_sign_of_a_nan(target):
    x = tensor([-0.0, 1.0])
    graph = primref.decompose(primref.trace(lambda x: aten.signbit(x), x), target)
    assert primref.run(graph, x).tolist() == [True, False]
    with pytest.raises(RuntimeError, match="sign of a NaN"):
        primref.run(graph, x * nan)


@pytest.mark.parametrize(("mode", "antialias"), [("bilinear", False), ("bilinear", True), ("bicubic", True)])
def test_an_infinite_pixel_spreads_as_far_as_in_pytorch(mode, antialias):
    def image(height, width):
        x = torch.ones(1, 1, height, width)
        x[0, 0, 1, 3] = inf
        return (x,)

    def function(x):
        return torch.nn.functional.interpolate(x, (4, 8), mode=mode, antialias=antialias)

    calls = image(8, 16), image(4, 16), image(4, 8), image(2, 4)
    assert_keeps_meaning(function, *calls, dynamic=True, routes=("prims", "accelerator"), equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_numbers_that_eager_rounds_to_half_precision(dtype):
    def function(x, long):
        scaled = [torch.ops.aten.mul_.Scalar(x.clone(), factor) for factor in (0.9, 80_000, long.size(0))]
        flat = [torch.ops.aten.logit_backward(torch.ones_like(x), x, eps) == 0 for eps in (0.1, 0.3)]
        return *scaled, x.clone().multiply_(0.9), torch.nn.functional.softshrink(x, 0.3), *flat

    limits = tensor([0.1, 0.3, 0.7, 0.9]).to(dtype)
    x = torch.cat([limits, limits.nextafter(limits * 2), limits.nextafter(limits * 0)])
    assert_keeps_meaning(function, (x, torch.ones(2049)), (x, torch.ones(4099)), dynamic=True, rtol=0, atol=0)


def test_isin_rounds_a_single_element_only_for_a_few_test_elements():
    def function(floats, bytes_):
        wide = floats.new_full((), 0.1, dtype=torch.float64)
        return torch.isin(0.1, floats), torch.isin(wide, floats), torch.isin(300, bytes_), torch.isin(44, bytes_)

    few, many = ((torch.full((count,), 0.1), torch.full((count,), 44, dtype=torch.int8)) for count in (9, 10))
    assert_keeps_meaning(function, few, many, dynamic=True, routes=("prims",))
    assert_keeps_meaning(function, many, routes=("prims",))


@pytest.mark.parametrize("backend", ["reference", "cpu", "cuda-emulated"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_floored_quotient_or_remainder_of_zero_has_eagers_sign(backend, dtype):
    values = tensor([0.0, -0.0, 0.5, -0.5, 1, -1, 2, -2, inf, -inf], dtype=dtype)
    a, b = (column.clone() for column in torch.cartesian_prod(values, values).T)
    graph = primref.trace(lambda x, y: (aten.div(x, y, rounding_mode="floor"), aten.remainder(x, y)), a, b)
    for fusion in False, True:
        for ours, theirs in zip(
            primref.Executor(graph, backend, fusion=fusion).run(a, b), (a // b, a % b), strict=True
        ):
            assert torch.equal(torch.from_dlpack(ours)[theirs == 0].signbit(), theirs[theirs == 0].signbit())
