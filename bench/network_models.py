"""Six networks that lean on indexing.

Each function takes a factor for the edges, batch or length of its inputs, and the sizes to choose.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

Example = tuple[Any, tuple[Any, ...]]
# From the sizes that suit a CPU and a GPU to the one to use.
Sizes = Callable[[int, int], int]


def for_cpu(small: int, large: int) -> int:
    return small


def for_gpu(small: int, large: int) -> int:
    return large


def tiny(small: int, large: int) -> int:
    return max(small // 200, 70)


class Net(nn.Module):  # type: ignore[misc]
    """A function, with linear layers between the given widths and any other modules."""

    def __init__(self, body: Callable[..., Any], *widths: int, **parts: Any) -> None:
        super().__init__()
        self.body = body
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(widths))
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *args: Any) -> Any:
        return self.body(self, *args)


def sage(net: Any, x: Any, source: Any, target: Any) -> Any:
    degree = x.new_zeros(len(x)).scatter_add_(0, target, x.new_ones(len(target))).clamp(min=1)
    for layer in net.layers:
        messages = x.index_select(0, source)
        total = torch.zeros_like(x).scatter_add_(0, target[:, None].expand_as(messages), messages)
        x = layer(total / degree[:, None] + x).relu()
    return x


def gcn(net: Any, x: Any, source: Any, target: Any) -> Any:
    scale = x.new_ones(len(x)).index_add_(0, target, x.new_ones(len(target))).rsqrt()
    weight = scale[source] * scale[target]
    for layer in net.layers:
        x = layer(x)
        x = torch.zeros_like(x).index_add_(0, target, x[source] * weight[:, None]).relu()
    return x


def gat(net: Any, x: Any, source: Any, target: Any) -> Any:
    for layer in net.layers:
        x = layer(x).view(len(x), 4, 16)
        score = F.leaky_relu(x[..., 0][source] + x[..., 1][target], 0.2)
        rows = target[:, None].expand_as(score)
        top = x.new_zeros(len(x), 4).scatter_reduce_(0, rows, score, "amax", include_self=False)
        share = (score - top[target]).exp()
        share = share / torch.zeros_like(top).index_add_(0, target, share)[target]
        x = F.elu(torch.zeros_like(x).index_add_(0, target, x[source] * share[..., None])).flatten(1)
    return x


def on_graph(body: Callable[..., Any], dtype: Any = torch.int64) -> Callable[[int, Sizes], Example]:
    def make(factor: int, size: Sizes) -> Example:
        nodes, edges = size(40_000, 400_000), size(600_000, 6_000_000) * factor
        ends = [(torch.rand(edges) ** 2 * (nodes - 1)).to(dtype) for _ in range(2)]
        return Net(body, 64, 64, 64), (torch.randn(nodes, 64), *ends)

    return make


def recommender(factor: int, size: Sizes) -> Example:
    def body(net: Any, dense: Any, ids: Any) -> Any:
        bags = [table(ids[:, i]).mean(1) for i, table in enumerate(net.tables)]
        rows = torch.stack([net.layers[0](dense), *bags], 1)
        first, second = torch.triu_indices(9, 9, 1, device=ids.device)
        return net.top((rows @ rows.mT)[:, first, second]).sigmoid()

    entries, batch = size(100_000, 100_000), size(2048, 20_480) * factor
    tables = nn.ModuleList(nn.Embedding(entries, 64) for _ in range(8))
    net = Net(body, 13, 64, tables=tables, top=nn.Linear(36, 1))
    return net, (torch.randn(batch, 13), torch.randint(entries, (batch, 8, 20)))


def point_cloud(factor: int, size: Sizes) -> Example:
    def body(net: Any, x: Any, neighbours: Any) -> Any:
        for layer in net.layers:
            x = layer(x)
            x = (x[neighbours] - x[:, None]).relu().amax(1)
        return x

    points = size(16_000, 160_000)
    return Net(body, 3, 64, 64), (torch.randn(points, 3), torch.randint(points, (points, 20 * factor)))


def attention(factor: int, size: Sizes) -> Example:
    def body(net: Any, ids: Any) -> Any:
        q, k, v = net.layers[0](net.table(ids)).view(1, -1, 3, 4, 64).permute(2, 0, 3, 1, 4)
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    return Net(body, 256, 768, table=nn.Embedding(1000, 256)), (torch.randint(1000, (1, size(3000, 6000) * factor)),)


NETWORKS: dict[str, Callable[[int, Sizes], Example]] = {
    "GraphSAGE": on_graph(sage),
    "GCN, int32": on_graph(gcn, torch.int32),
    "GAT": on_graph(gat),
    "recommender": recommender,
    "point cloud": point_cloud,
    "long attention": attention,
}
