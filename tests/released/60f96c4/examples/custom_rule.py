"""Lowers `relu` by a rule of your own, for a backend that has `where` but no `maximum`."""

import primref
from primref.ops import aten


def relu(x: primref.Tensor) -> primref.Tensor:
    result: primref.Tensor = aten.where(aten.lt(x, 0), 0, x)
    return result


graph = primref.load("examples/gin_int32.pt2")
print(primref.decompose(graph, {"ops": ["prims"], "without": ["maximum"]}, rules={aten.relu.default: relu}))
