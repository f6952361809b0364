"""`cov` with weights, of a single observation, writes zeros into its input."""

import torch

x = torch.tensor([[3.0], [5.0]])
torch.cov(x, aweights=torch.tensor([2.0]))
print(x)
assert not x.any(), "it no longer reproduces"
