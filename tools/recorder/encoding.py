"""PyTorch values as a case file spells them, and back."""

import math
from typing import Any

import torch

TAGS = {torch.dtype: "scalar_type", torch.memory_format: "memory_format", torch.layout: "layout"}


def encode_element(value: Any) -> Any:
    if isinstance(value, complex):
        return [encode_element(value.real), encode_element(value.imag)]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def decode_element(value: Any) -> Any:
    if isinstance(value, list):
        return complex(*map(float, value))
    return float(value) if isinstance(value, str) else value


def encode(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        described = {"dtype": str(value.dtype).removeprefix("torch."), "shape": list(value.shape)}
        if value.stride() != torch.empty(value.shape, device="meta").stride():
            described["strides"] = list(value.stride())
        return described | {"data": [encode_element(element) for element in value.reshape(-1).tolist()]}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    if isinstance(value, float | complex):
        return {type(value).__name__: encode_element(value)}
    if isinstance(value, slice):
        return {"slice": [value.start, value.stop, value.step]}
    if isinstance(value, torch.device):
        return {"device": str(value)}
    if type(value) in TAGS:
        return {TAGS[type(value)]: str(value).removeprefix("torch.")}
    return {"ellipsis": True} if value is Ellipsis else value


def decode_tensor(value: dict[str, Any], storages: dict[str, Any]) -> Any:
    if "storage" in value:
        return storages[value["storage"]].as_strided(value["shape"], value["strides"], value["offset"])
    dtype, shape = getattr(torch, value["dtype"]), value["shape"]
    values = torch.tensor([decode_element(element) for element in value["data"]], dtype=dtype).reshape(shape)
    if "strides" not in value:
        return values
    tensor = torch.empty_strided(shape, value["strides"], dtype=dtype)
    once = tuple(slice(0, 1) if stride == 0 else slice(None) for stride in value["strides"])
    tensor[once] = values[once]
    return tensor


def decode(value: Any, storages: dict[str, Any]) -> Any:
    if isinstance(value, list):
        return [decode(item, storages) for item in value]
    if not isinstance(value, dict):
        return value
    if "shape" in value:
        return decode_tensor(value, storages)
    ((tag, content),) = value.items()
    if tag in TAGS.values():
        return getattr(torch, content)
    if tag == "slice":
        return slice(*content)
    if tag == "device":
        return torch.device(content)
    if tag == "ellipsis":
        return Ellipsis
    return float(content) if tag == "float" else decode_element(content)


def decode_call(case: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """New tensors for a case's arguments and keyword arguments."""
    storages = {name: decode_tensor(tensor, {}) for name, tensor in case.get("storages", {}).items()}
    return decode(case["args"], storages), {key: decode(arg, storages) for key, arg in case.get("kwargs", {}).items()}
