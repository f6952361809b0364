"""Small copies, with random weights, of the architectures that libraries ship. architectures.txt names them."""

import functools
from collections.abc import Callable
from pathlib import Path

import torch
import transformers.modeling_utils  # noqa: F401  (slow, so it is imported once, before the forks)

from . import exports
from .architectures import LIBRARIES


def export_architecture(name: str, seed: int, dynamic: bool, folder: Path) -> None:
    """With `dynamic`, each dim of an input is symbolic wherever the model allows."""
    library, _, architecture = name.partition("_")
    torch.manual_seed(seed)
    module, inputs = LIBRARIES[library](architecture)
    dims = (tuple([torch.export.Dim.AUTO] * x.dim() for x in inputs),) if dynamic else None
    with torch.no_grad():
        outputs = module.eval()(*inputs)
        repeats = all(torch.equal(x, y) for x, y in zip(outputs, module(*inputs), strict=True))
        if outputs and repeats:
            exports.save(folder / "model", torch.export.export(module, inputs, dynamic_shapes=dims), inputs, outputs)


def exporters(seed: int, dynamic: bool) -> dict[str, Callable[[Path], None]]:
    names = Path(__file__).with_name("architectures.txt").read_text().split()
    return {name: functools.partial(export_architecture, name, seed, dynamic) for name in names}
