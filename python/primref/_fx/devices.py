"""primref's graphs have no devices. So in a program with several, each move becomes an op that passes leave alone,
or a plain copy if the whole graph is to run on one of them."""

from collections.abc import Callable, Collection
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from . import private

MOVE = "torch.ops.primref.to_device.default"
COPY = "torch.ops.aten.clone.default"
MOVE_SCHEMA = "primref::to_device(Tensor self, Device device) -> Tensor"


def device_of(node: Node) -> torch.device | None:
    """That of its first tensor."""
    value = node.meta.get("val")
    while isinstance(value, tuple | list) and value:
        value = value[0]
    return value.device if isinstance(value, torch.Tensor) else None


def used_by(module: GraphModule) -> set[torch.device]:
    regions = (part for part in module.modules() if isinstance(part, GraphModule))
    return {device for region in regions for node in region.graph.nodes if (device := device_of(node))}


def move_among(used: Collection[torch.device | None], gathers: bool) -> str | None:
    """The op that stands for a move, if there can be any."""
    return None if len(used) < 2 else COPY if gathers else MOVE


def with_operands_moved(node: Node, move: Callable[[Node, torch.device, Node], Node]) -> Any:
    """The node's arguments and keywords, with each tensor on the device of its result."""
    device = device_of(node)

    def moved(operand: Node) -> Node:
        is_elsewhere = isinstance(operand.meta.get("val"), torch.Tensor) and device_of(operand) != device
        return move(operand, device, node) if device and is_elsewhere else operand

    return (
        map_arg((node.args, node.kwargs), moved)
        if isinstance(node.target, private.OpOverload)
        else (node.args, node.kwargs)
    )
