import primref
import primref.conform
import pytest
import torch
from manual import examples


@pytest.mark.parametrize(
    ("home", "blocks"), examples("python", but=["cuda.md", "language_model.md", "testing_tutorial.md", "tutorial.md"])
)
def test_python_runs(home, blocks):
    model, inputs = torch.nn.Embedding(5, 2), (torch.tensor([1, 4]),)
    names = {"primref": primref, "torch": torch, "model": model, "inputs": inputs, "x": torch.zeros(3, 2)}
    names |= {"index": torch.tensor([1]), "source": torch.ones(1, 2), "mask": torch.tensor([True, False])}
    exec("".join(blocks), names)
    if "lowered" in names:
        torch.testing.assert_close(names["lowered"].module()(*inputs), model(*inputs))
