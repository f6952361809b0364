"""Activations, losses and their gradients with unusual slopes, bounds and widths, beside eager PyTorch."""

from math import inf, nan

import primref
import pytest
import torch

pytestmark = pytest.mark.filterwarnings("ignore")

NUMBERS = [0, -0.0, -1.5, 1.5, 1e-30, 3.4e38, 1e300, -1e300, inf, -inf, nan, 1 + 0j, 1j]
VALUES = [-100, -2, -1.5, -0.5, -0.0, 0, 0.25, 0.5, 1, 1.5, 3, 100]
GRADIENTS = [1, -2, 0.5, 2, 3, -0.25, 2, 1, -1, 0.25, 4, -3]

# `N` stands for the number, and the other names are those in `operands`.
CALLS = [
    "celu(x, N)",
    "elu(x, N, 2, 0.5)",
    "elu(x, 1, N, 1)",
    "elu(x, 2, 1, N)",
    "elu_backward(grad, N, 1, 1, False, x)",
    "elu_backward(grad, N, 1, 1, True, x)",
    "elu_backward(grad, 1, N, 1, False, x)",
    "elu_backward(grad, 1, 1, N, False, x)",
    "hardshrink(x, N)",
    "hardshrink_backward(grad, x, N)",
    "hardtanh(x, N, 1)",
    "hardtanh_backward(grad, x, -1, N)",
    "hinge_embedding_loss(x, signs, N, 0)",
    "huber_loss(x, half, 0, N)",
    "huber_loss_backward(grad, x, half, 0, N)",
    "leaky_relu(x, N)",
    "leaky_relu_backward(grad, x, N, True)",
    "logit(x, N)",
    "logit_backward(grad, x, N)",
    "multi_margin_loss(rows, classes, N, 1, None, 0)",
    "multi_margin_loss(rows, classes, 1, N, None, 0)",
    "multi_margin_loss_backward(grad, rows, classes, 2, N, None, 0)",
    "rrelu(x, N, 4)",
    "rrelu_with_noise(x, half, N, N, False)",
    "rrelu_with_noise(signs, half, N, N, True)",
    "rrelu_with_noise(half, grad, N, 1, True)",
    "rrelu_with_noise_backward(grad, x, half, N, 4, False, False)",
    "smooth_l1_loss(x, half, 0, N)",
    "smooth_l1_loss_backward(grad, x, half, 0, N)",
    "softplus(x, N, 20)",
    "softplus_backward(grad, x, N, 20)",
    "softshrink(x, N)",
    "softshrink_backward(grad, x, N)",
    "threshold(x, N, N)",
    "threshold_backward(grad, x, N)",
]


def operands(dtype, positions):
    x, grad = (torch.tensor(values, dtype=dtype)[positions] for values in (VALUES, GRADIENTS))
    rows = torch.stack([x, grad], 1)
    classes = torch.tensor(positions) % 2
    return dict(x=x, grad=grad, half=torch.full_like(x, 0.5), signs=grad.sign(), rows=rows, classes=classes)


def outcome(aten, call, number, dtype, positions):
    """The call's result on some of the values, or None if it is refused."""
    name, arguments = call.split("(", 1)
    args = eval(f"({arguments}", {"N": number}, operands(dtype, list(positions)))
    try:
        return torch.from_dlpack(getattr(aten, name).default(*args))
    except (RuntimeError, TypeError, ValueError):
        return None


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
@pytest.mark.parametrize("call", CALLS)
def test_an_unusual_number_gives_eagers_result_or_refusal(call, dtype):
    tolerances = {"rtol": 3e-2 if dtype == torch.bfloat16 else 1e-4, "atol": 1e-37, "equal_nan": True}
    everywhere = range(len(VALUES))
    for number in NUMBERS:
        ours = outcome(primref.ops.aten, call, number, dtype, everywhere)
        vectors = outcome(torch.ops.aten, call, number, dtype, list(everywhere) * 8)
        assert (ours is None) == (vectors is None), number
        if ours is None:
            continue
        # Eager has one answer where its vector loop and its scalar loop agree.
        scalars = torch.cat([outcome(torch.ops.aten, call, number, dtype, everywhere[i : i + 3]) for i in (0, 3, 6, 9)])
        settled = torch.isclose(scalars, vectors[: len(VALUES)], **tolerances)
        torch.testing.assert_close(
            ours[settled], scalars[settled], **tolerances, msg=lambda text, number=number: f"{number}: {text}"
        )


@pytest.mark.parametrize("reduction", [0, 1, 2])
@pytest.mark.parametrize("count", [1, 70])
def test_the_gradient_of_smooth_l1_loss_on_integers(count, reduction):
    x = torch.arange(count, dtype=torch.int32) % 7 - 3
    args = x + 5, x, torch.zeros_like(x), reduction, 1.0
    ours = torch.from_dlpack(primref.ops.aten.smooth_l1_loss_backward(*args))
    torch.testing.assert_close(ours, torch.ops.aten.smooth_l1_loss_backward(*args))


def test_random_slopes_from_a_range_wider_than_float32():
    x = torch.full((64,), -0.5)
    ours = torch.from_dlpack(primref.ops.aten.rrelu_with_noise(x, torch.empty(64), -3e38, 3e38, True))
    assert ours.isfinite().all() and ours.min() < 0 < ours.max()
