"""A backend that is a Python object, with its test. Two ops are enough to run the whole family, once it is lowered.

pytest examples/backends/test_numpy_backend.py
"""

from typing import Any

import numpy as np
import primref.conform


class NumPy:
    ops = ["aten.index.Tensor", "aten.index_put_.default"]
    dtypes = ["float32", "int32"]
    without_checks = ["strides", "refusals"]

    def run(self, op: str, x: Any, indices: list[Any], values: Any = None, accumulate: bool = False) -> Any:
        array = np.from_dlpack(x)
        key = tuple(slice(None) if index is None else np.from_dlpack(index) for index in indices)
        if op == "aten.index.Tensor":
            return np.array(array[key])
        if accumulate:
            np.add.at(array, key, np.from_dlpack(values))
        else:
            array[key] = np.from_dlpack(values)
        return x


def test_the_indexing_family() -> None:
    ops = ["index_select", "index_add", "index_copy", "gather", "scatter", "take", "embedding"]
    primref.conform.assert_conforms(NumPy(), target="prims", generate=500, op=ops)
