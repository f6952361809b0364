"""primref's tensors as NumPy's arrays, for the adapters of runtimes that take those."""

import ml_dtypes
import numpy as np

from .. import Tensor, from_dlpack, ops


def as_array(tensor: Tensor) -> np.ndarray:
    """A contiguous copy. NumPy's DLPack lacks the dtypes of `ml_dtypes`, so those cross as their bits."""
    if not hasattr(ml_dtypes, tensor.dtype):
        return np.array(np.from_dlpack(tensor), order="C")
    dtype = np.dtype(getattr(ml_dtypes, tensor.dtype))
    return as_array(ops.aten.view.dtype(tensor, f"int{8 * dtype.itemsize}")).view(dtype)


def as_tensor(array: np.ndarray) -> Tensor:
    if not hasattr(ml_dtypes, array.dtype.name):
        return from_dlpack(np.array(array, order="C"))
    tensor: Tensor = ops.aten.view.dtype(as_tensor(array.view(f"int{8 * array.itemsize}")), array.dtype.name)
    return tensor


def array_literal(tensor: Tensor) -> str:
    array = as_array(tensor)
    items = array.astype(np.float32) if hasattr(ml_dtypes, tensor.dtype) else array
    dtype = f"ml_dtypes.{tensor.dtype}" if hasattr(ml_dtypes, tensor.dtype) else f'"{tensor.dtype}"'
    return f"np.array({items.ravel().tolist()}, {dtype}).reshape({list(array.shape)})"
