"""Lowers two pretrained transformers to prims once, runs them at several sizes, and compares them with PyTorch.

It needs `pip install torch transformers`, and downloads about 450 MB of weights the first time.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import primref
import torch
from torch.export import Dim
from transformers import AutoModel, AutoModelForCausalLM

SIZES = [(1, 1), (1, 7), (3, 16), (8, 64), (1, 256)]
# Of the largest magnitude in PyTorch's result.
TOLERANCE = 1e-5
HEADING = "batch x length   error as is   as prims   PyTorch ms   as is   as prims"
ROW = "{:5} x {:<6} {:13.1e} {:10.1e} {:12.1f} {:7.1f} {:10.1f}"


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    """A language model's logits, or an encoder's last hidden state."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Any, mask: Any) -> Any:
        return self.model(input_ids=ids, attention_mask=mask, use_cache=False)[0]


def tokens(vocabulary: int, batch: int, length: int) -> tuple[Any, Any]:
    """Random ids, and a mask that pads each row a little more than the one before."""
    mask = torch.arange(length) < length - torch.arange(batch)[:, None]
    return torch.randint(vocabulary, (batch, length)), mask.long()


def milliseconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def compare(name: str, loader: Any) -> bool:
    model = FirstOutput(loader.from_pretrained(name)).eval()
    config = model.model.config
    sizes = {0: Dim("batch", max=64), 1: Dim("length", max=config.max_position_embeddings)}
    program = torch.export.export(model, tokens(config.vocab_size, 2, 5), dynamic_shapes=(sizes, sizes))
    with tempfile.TemporaryDirectory() as folder:
        torch.export.save(program, Path(folder) / "model.pt2")
        graph = primref.load(Path(folder) / "model.pt2")
        lowered = primref.decompose(graph)
        if misfits := primref.check(lowered, "prims"):
            sys.exit(f"{name} did not lower to prims: {misfits[0].reason}")
        executors = primref.Executor(graph), primref.Executor(lowered)

        print(f"\n{name}: {len(graph.nodes)} nodes became {len(lowered.nodes)}")
        print(HEADING)
        worst = 0.0
        for batch, length in SIZES:
            inputs = tokens(config.vocab_size, batch, length)
            expected = model(*inputs)
            results = [torch.from_dlpack(executor.run(*inputs)) for executor in executors]
            errors = [
                float((result - expected).abs().max().nan_to_num(torch.inf) / expected.abs().max())
                for result in results
            ]
            times = [milliseconds(partial(run, *inputs)) for run in (model, executors[0].run, executors[1].run)]
            print(ROW.format(batch, length, *errors, *times))
            worst = max(worst, *errors)
    return worst <= TOLERANCE


def main() -> None:
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    models = {"distilbert/distilgpt2": AutoModelForCausalLM, "sentence-transformers/all-MiniLM-L6-v2": AutoModel}
    if failed := [name for name, loader in models.items() if not compare(name, loader)]:
        sys.exit(f"\nThese differ from PyTorch: {', '.join(failed)}")
    print("\nBoth match PyTorch.")


if __name__ == "__main__":
    main()
