"""Exports a model, lowers it with primref, and runs the result in PyTorch."""

import primref.torch
import torch


class MessagePassing(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.linear = torch.nn.Linear(8, 8)

    def forward(self, x: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
        messages = self.linear(x).index_select(0, edges[0])
        return torch.zeros_like(x).index_add_(0, edges[1], messages).relu()


model = MessagePassing()
inputs = (torch.randn(5, 8), torch.randint(5, (2, 12), dtype=torch.int32))

lowered = primref.torch.decompose(torch.export.export(model, inputs))

print(lowered.graph_module.code)
torch.testing.assert_close(lowered.module()(*inputs), model(*inputs))
