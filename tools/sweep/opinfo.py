"""Samples of each op in PyTorch's OpInfo database."""

import functools
import random
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from . import exports

# Their results are random, unset or not unique (signs of eigenvectors, pivots), or their tensors are not dense.
LEFT_OUT = re.compile(
    r"^(rand|bernoulli|normal|uniform|multinomial|cauchy|exponential|geometric|log_normal|resize|jiterator|chalf)"
    r"|dropout|rrelu|fractional|empty|sparse|lowrank|partial_views|\b(svd|eigh?|eigvals|qr|geqrf|lu|lstsq)\b"
    r"|lu_factor|ldl_"
)
# Which of the equal elements its position names is left to an unstable sort.
VALUES_ONLY = ("mode",)
SAMPLES = {torch.float32: 3, torch.int64: 1}


def export_sample(op: Callable[..., Any], sample: Any, path: Path) -> None:
    """It raises if PyTorch cannot export the call, or if the export differs from the call."""
    leaves, structure = tree_flatten(((sample.input, *sample.args), sample.kwargs))

    def forward(*tensors: Any) -> tuple[Any, ...]:
        given = iter(tensors)
        args, kwargs = tree_unflatten([next(given) if torch.is_tensor(x) else x for x in leaves], structure)
        return tuple(filter(torch.is_tensor, tree_leaves(op(*args, **kwargs))))

    def inputs() -> tuple[Any, ...]:
        return tuple(x.detach().clone() for x in leaves if torch.is_tensor(x))

    module = torch.nn.Module()
    module.forward = forward
    outputs = forward(*inputs())
    program = torch.export.export(module, inputs())
    torch.testing.assert_close(program.module()(*inputs()), outputs, equal_nan=True)
    if outputs:
        exports.save(path, program, inputs(), outputs)


def export_op(info: Any, seed: int, folder: Path) -> None:
    torch.manual_seed(seed)
    op = (lambda *args, **kwargs: info.op(*args, **kwargs)[0]) if info.full_name in VALUES_ONLY else info.op
    for dtype, count in SAMPLES.items():
        samples = list(info.sample_inputs("cpu", dtype)) if info.supports_dtype(dtype, "cpu") else []
        for number, sample in enumerate(random.Random(seed).sample(samples, min(count, len(samples)))):
            try:
                export_sample(op, sample, folder / f"{str(dtype).removeprefix('torch.')}_{number}")
            except Exception:
                continue


def exporters(seed: int) -> dict[str, Callable[[Path], None]]:
    wanted = [info for info in op_db if not LEFT_OUT.search(info.full_name)]
    return {info.full_name: functools.partial(export_op, info, seed) for info in wanted}
