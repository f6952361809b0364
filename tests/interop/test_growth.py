"""Rules whose plainest form would square an op's memory."""

import math

import primref
import pytest
import torch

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
    assert max(size for size in sizes if isinstance(size, int)) <= 2 * most
    expected = getattr(aten, op)(*tensors, *rest)
    torch.testing.assert_close(torch.from_dlpack(primref.run(lowered, *tensors)), expected, rtol=1e-4, atol=1e-4)
