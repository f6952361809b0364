"""Times the way from a saved export to StableHLO text, beside torchax and torch-mlir: `stablehlo.py [MODEL.pt2...]`.

By default the models are every tenth architecture of the zoo, which it exports first. Each time is the better of two,
in a process of its own, after a small conversion that pays for imports. iree-turbine gives no StableHLO.
"""

import functools
import logging
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import primref
import torch
import torch_mlir.fx
from models import name_of, zoo_sample
from sweep.exports import isolated
from torch.fx.passes.shape_prop import _extract_tensor_metadata


def with_removed_ops(owner: Any) -> Any:
    """torchax 0.0.13 names ops that PyTorch 2.14 has removed. An op that no model calls stands for each."""
    find = owner.__getattr__

    def forgiving(self: Any, name: str) -> Any:
        try:
            return find(self, name)
        except AttributeError:
            if name.startswith("__"):
                raise
            return torch.ops.aten._test_optional_intlist

    return mock.patch.object(owner, "__getattr__", forgiving)


with with_removed_ops(torch._ops.OpOverloadPacket), with_removed_ops(torch._ops._OpNamespace):
    import torchax.export
    import torchax.ops.jaten
    import torchax.ops.jtorch


def by_primref(path: Path) -> str:
    return primref.to_stablehlo(primref.load(path))


def by_torchax(path: Path) -> str:
    program = torch.export.load(path)
    # It reads a field that an archive does not keep.
    for node in program.graph.find_nodes(op="placeholder"):
        node.meta["tensor_meta"] = _extract_tensor_metadata(node.meta["val"])
    return str(torchax.export.exported_program_to_stablehlo(program)[1].mlir_module())


def by_torch_mlir(path: Path) -> str:
    module = torch_mlir.fx.export_and_import(torch.export.load(path), output_type="stablehlo")
    # The other routes leave the weights out of the text too.
    return str(module.operation.get_asm(large_elements_limit=16, large_resource_limit=16))


ROUTES = {"primref": by_primref, "torchax": by_torchax, "torch-mlir": by_torch_mlir}


def seconds_of(route: Callable[[Path], str], small: Path, model: Path) -> float:
    route(small)
    times = []
    for _ in range(2):
        start = time.perf_counter()
        if "stablehlo." not in route(model):
            raise ValueError("it is no StableHLO")
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    models = list(map(Path, sys.argv[1:])) or zoo_sample(10)
    print(f"| Milliseconds | {' | '.join(ROUTES)} | Ratio to the faster |\n|---|--:|--:|--:|--:|")
    converted = dict.fromkeys(ROUTES, 0)
    ratios = []
    with tempfile.NamedTemporaryFile(suffix=".pt2") as small:
        torch.export.save(torch.export.export(torch.nn.Linear(2, 2), (torch.ones(1, 2),)), small.name)
        for model in models:
            times = [
                isolated(functools.partial(seconds_of, route, Path(small.name), model), 120)
                for route in ROUTES.values()
            ]
            for name, seconds in zip(ROUTES, times, strict=True):
                converted[name] += seconds is not None
            others = list(filter(None, times[1:]))
            ratio = ""
            if times[0] and others:
                ratios.append(min(others) / times[0])
                ratio = f"{ratios[-1]:.0f}"
            cells = " | ".join("fails" if seconds is None else f"{seconds * 1e3:,.0f}" for seconds in times)
            print(f"| {name_of(model)} | {cells} | {ratio} |", flush=True)
    print(f"| Converted, of {len(models)} | {' | '.join(map(str, converted.values()))} | |")
    print(f"| Geometric mean | | | | {statistics.geometric_mean(ratios):.0f} |")


if __name__ == "__main__":
    main()
