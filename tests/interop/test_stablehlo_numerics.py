"""Values that a compiler's default options would change, beside eager PyTorch."""

import re

import numpy as np
import primref
import primref.torch
import pytest
import torch
from exports import export
from modules import module_of, results_of
from primref.conform.iree import Iree
from primref.conform.xla import Xla
from torch.nn import functional

NAN, INF = torch.nan, torch.inf


def assert_same(function, *inputs, backend=Xla, rtol=0):
    results = results_of(module_of(function, *inputs), *inputs, backend=backend)
    torch.testing.assert_close(results, list(function(*inputs)), rtol=rtol, atol=0, equal_nan=True)


def test_no_extreme_drops_a_nan():
    def extremes(x, at):
        image = x.view(1, 1, 4, 4)
        return (
            *(x.amax(1), x.amin(0), x.argmax(1), x.argmin(0), *x.max(1), *x.cummax(1), *x.aminmax(dim=1)),
            *(x.maximum(x.T), x.minimum(x.T), x.relu(), x.clamp(-1, 1), x.clamp(min=x.T)),
            *(functional.max_pool2d(image, 2), functional.adaptive_max_pool2d(image, 2), x.softmax(1).isnan()),
            *(x[0].scatter_reduce(0, at, x[2], how) for how in ("amax", "amin")),
        )

    x = torch.tensor([[-1.0, 1, 3, NAN], [NAN, 2, 0, 1], [4, NAN, 5, 0], [1, 2, 3, 4]])
    assert_same(extremes, x, torch.tensor([1, 1, 1, 3]))


def test_a_division_stays_one():
    def quotients(x, divisor):
        by_mode = (torch.div(x, 41, rounding_mode=mode) for mode in ("trunc", "floor"))
        return (
            x / 41,
            x / divisor,
            (x / 41).long(),
            (x / divisor).floor(),
            (x / 41).ceil(),
            x / 41 == 1,
            *by_mode,
            x.new_ones(41).mul(x[0]).mean(),
        )

    assert_same(quotients, torch.arange(1.0, 200) * 41, torch.tensor(41.0))


def test_no_identity_of_the_real_numbers_is_applied():
    def identities(x, huge):
        return (
            *(
                (x + 1e8) - 1e8,
                x * 1e38 * 1e-30,
                huge / 3e38,
                huge / huge.flip(0) / (huge * 1e-10),
                huge.mul(huge).sqrt(),
            ),
            *((x * 50).exp().log(), (x * 50).exp() * (x * -20).exp(), (huge * 9) * (x > 2), x - x.bfloat16().float()),
        )

    assert_same(identities, torch.tensor([1.001, 3.7]), torch.tensor([2e38, 1e30]), rtol=1e-5)


def test_every_copy_of_a_value_that_decides_is_rounded_as_eager_rounds_it():
    def decisions(x, y, z):
        total = x * y + z
        return (
            total.argmax(1),
            total == 0,
            (total * 2**23).floor(),
            (x.bfloat16() * y.bfloat16() + 1).argsort(stable=True),
        )

    x, y = torch.rand(2, 50, 33)
    assert_same(decisions, x, y, -(x * y).where(torch.rand(50, 33) < 0.5, y))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "nearest", "nearest-exact"])
def test_a_resize_reads_the_pixels_that_eager_reads(mode):
    def resized(x):
        return [
            functional.interpolate(x, size, mode=mode, antialias="bi" in mode) for size in [(4, 5), (3, 7), (6, 39)]
        ]

    x = torch.rand(1, 1, 11, 13)
    torch.testing.assert_close(results_of(module_of(resized, x), x), resized(x))


@pytest.mark.parametrize("rows", [3, 50], ids=["by pairs", "by a table"])
def test_the_last_write_counts_in_any_order(rows):
    def put(x, at, values):
        return x.index_copy(1, at, values)

    inputs = torch.zeros(2, 10), torch.arange(rows) % 2 + 4, torch.arange(2.0 * rows, 0, -1).view(2, rows)
    # If the largest write wins in the place of the latest, the result must be the same.
    overwrite = r'(\^bb0\((%\d+): tensor<f32>, (%\d+): tensor<f32>\):\n) *"stablehlo.return"\(\3\)'
    largest = r'\1%largest = stablehlo.maximum \2, \3 : tensor<f32>\n"stablehlo.return"(%largest)'
    text, count = re.subn(overwrite, largest, module_of(put, *inputs))
    assert count == 1
    assert torch.equal(results_of(text, *inputs)[0], put(*inputs))


@pytest.mark.parametrize("backend", [Xla, Iree])
def test_float8_has_eagers_bits(backend):
    def codes(x):
        formats = "e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"
        return [x.to(getattr(torch, f"float8_{name}")).view(torch.uint8) for name in formats]

    # Every bfloat16, which has each tie, and its neighbours in float32.
    bits = torch.arange(-(2**15), 2**15, dtype=torch.int32) << 16
    assert_same(codes, torch.cat([bits, bits + 1, bits - 1]).view(torch.float32), backend=backend)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_the_body_of_erf_is_accurate(dtype):
    x = torch.cat([torch.linspace(-7, 7, 5001), torch.tensor([1e-20, -0.0, 1e30, -INF, NAN])]).to(dtype)
    text = module_of(torch.erf, x).replace('name = "chlo.erf"', 'name = "by.body"')
    torch.testing.assert_close(results_of(text, x), [x.erf()], rtol=3 * torch.finfo(dtype).eps, atol=0, equal_nan=True)


def test_complex_roots_and_powers_at_zero():
    z = torch.complex(torch.tensor([-4.0, -4, 9]), torch.tensor([0.0, -0.0, -1]))
    assert_same(lambda z: (z.sqrt(), (z * 0) ** (z + 5)), z, rtol=1e-6)


def test_a_row_that_may_see_no_key_gives_zeros():
    def attend(x, mask):
        return [functional.scaled_dot_product_attention(x, x, x, mask)]

    mask = torch.tensor([[0, -INF, 0], [-INF] * 3, [torch.finfo().min] * 3])
    assert_same(attend, torch.ones(1, 1, 3, 4), mask, rtol=1e-6)


def draws(x):
    return (
        torch.rand_like(x),
        torch.randn_like(x),
        torch.rand_like(x, dtype=torch.bfloat16).float(),
        functional.dropout(x, 0.5),
    )


def key_of(seed):
    return torch.tensor([seed >> 32, seed % 2**32], dtype=torch.uint32)


@pytest.mark.parametrize(("backend", "dynamic"), [(Xla, False), (Iree, False), (Iree, True)])
def test_a_key_gives_the_draws_of_the_executor_with_that_seed(backend, dynamic):
    x, seed = torch.ones(30, 40), 2**40 + 7
    expected = primref.Executor(primref.torch.to_graph(export(draws, x)), "reference", seed=seed).run(x)
    results = results_of(module_of(draws, x, key=True, dynamic=dynamic), x, key_of(seed), backend=backend)
    torch.testing.assert_close(results, list(map(torch.from_dlpack, expected)), rtol=0, atol=1e-3)


def test_without_a_key_each_call_on_xla_draws_anew():
    run, x = Xla().load(module_of(draws, torch.ones(20_000))), np.ones(20_000, "float32")
    (uniform, normal, narrow, kept, _), again = run([x]), run([x])
    assert abs(np.corrcoef([uniform, normal, narrow, kept, again[0]]) - np.eye(5)).max() < 0.04
    assert narrow.max() < 1 and abs(uniform.mean() - 0.5) < 0.02 and abs(normal.std() - 1) < 0.03


def test_each_turn_of_a_loop_and_each_composite_draws_anew():
    def thinned(x):
        def turn(count, y):
            return count + 1, torch.cond(count >= 0, lambda y: functional.dropout(y, 0.5), torch.neg, (y,))

        _, looped = torch.while_loop(lambda count, y: count < 2, turn, (x.new_zeros((), dtype=torch.int64), x))
        return functional.dropout(functional.dropout(looped, 0.5), 0.5)

    x = torch.ones(40_000)
    for options in {}, {"keep": ["dropout"]}:
        (y,) = results_of(module_of(thinned, x, key=True, **options), x, key_of(1))
        assert y.count_nonzero() / len(y) == pytest.approx(1 / 16, abs=0.006)
