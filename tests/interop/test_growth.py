"""Rules whose plainest form would square an op's memory."""

import math

import primref
import primref.torch
import pytest
import torch
from exports import Function

aten = torch.ops.aten
RANDOM = torch.Generator().manual_seed(0)
IDS = torch.randint(9000, (2, 3000), generator=RANDOM)
REALS = torch.cat([IDS.float(), torch.tensor([[math.nan, math.inf, -0.0], [math.nan, math.nan, 0.0]])], 1)
POINTS = torch.randn(2, 150, 64, generator=RANDOM)


@pytest.mark.parametrize(
    ("op", "tensors", "rest", "most"),
    [
        ("isin", tuple(IDS), (), 3001),
        ("isin", tuple(REALS), (), 3004),
        *[("cdist", tuple(POINTS), (p,), 150 * 150) for p in (0.0, 1.0, 2.0, 3.0, math.inf)],
        ("cdist", tuple(POINTS), (2.0, 2), 150 * 150),
        ("pdist", (POINTS[0],), (), 150 * 150),
    ],
)
def test_no_value_is_much_larger_than_the_operands_and_the_result(op, tensors, rest, most):
    lowered = primref.decompose(primref.trace(lambda *xs: getattr(primref.ops.aten, op)(*xs, *rest), *tensors))
    sizes = [math.prod(x.shape) for node in lowered.nodes for x in node.outputs if isinstance(x, primref.Tensor)]
    assert max(size for size in sizes if isinstance(size, int)) <= 4 * most
    expected = getattr(aten, op)(*tensors, *rest)
    torch.testing.assert_close(torch.from_dlpack(primref.run(lowered, *tensors)), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "function", [torch.isin, lambda x, y: torch.cdist(x, y, 1), lambda x, y: torch.cdist(x, y, math.inf)]
)
def test_the_same_rules_at_symbolic_sizes(function):
    x, y = IDS[:, :40].reshape(2, 8, 5).float() % 50
    dims = [torch.export.Dim.AUTO] * 2
    program = torch.export.export(Function(function), (x, y[:6]), dynamic_shapes=((dims, dims),))
    lowered = primref.torch.decompose(program).module()
    for inputs in [(x, y[:6]), (y[:3, :2].contiguous(), x[:, :2].contiguous())]:
        torch.testing.assert_close(lowered(*inputs), function(*inputs))
