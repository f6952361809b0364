"""Says how much of a suite matches eager PyTorch.

opinfo, zoo and zoo-dynamic are exported into build/sweep/, unless that has been done, and lowered. The suites whose
names start with "compiled-" run under torch.compile.
"""

import argparse
import collections
import functools
import logging
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import primref
import torch

from . import compiled, judge
from .exports import isolated

ROOT = Path(__file__).resolve().parents[2]


def export_all(suite: str, seed: int, pattern: str, folder: Path) -> None:
    exporters: dict[str, Callable[[Path], None]]
    if suite == "opinfo":
        from . import opinfo

        exporters = opinfo.exporters(seed)
    else:
        from . import zoo

        exporters = zoo.exporters(seed, dynamic=suite == "zoo-dynamic")
    # The first export fills caches that the children then share.
    torch.export.export(torch.nn.ReLU(), (torch.ones(1),)).module()
    for name, export in exporters.items():
        if re.search(pattern, name) and not (folder / name).exists():
            (folder / name).mkdir(parents=True)
            isolated(functools.partial(export, folder / name), seconds=60)


def main() -> int:
    cli = argparse.ArgumentParser(prog="./dev sweep", description=__doc__)
    cli.add_argument("suite", choices=["opinfo", "zoo", "zoo-dynamic", *compiled.SUITES])
    cli.add_argument("pattern", nargs="?", default="", help="only the names that this regular expression finds")
    cli.add_argument("--to", action="append", help="a target; prims by default. onnx runs on ONNX Runtime")
    cli.add_argument("--backend", default="cpu", help="that runs the lowered exports: cpu, reference or cuda-emulated")
    cli.add_argument("--seed", type=int, default=0)
    cli.add_argument("--saved", action="store_true", help="export nothing new")
    cli.add_argument("--no-fallback", action="store_true", help="under torch.compile, an undefined op is a failure")
    cli.add_argument("--count", type=int, default=2000, help="of compiled-programs")
    options = cli.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    primref.set_num_threads(1)
    if options.suite in compiled.SUITES:
        return compiled.run(options.suite, options.pattern, options.seed, options.count, not options.no_fallback)

    folder = ROOT / "build" / "sweep" / f"{options.suite}-{options.seed}"
    if not options.saved:
        export_all(options.suite, options.seed, options.pattern, folder)
    chosen = [place for place in sorted(folder.glob("*")) if re.search(options.pattern, place.name)]
    exported = [place for place in chosen if any(place.glob("*.answer"))]
    # Both are slow the first time, so the children share them.
    judge.compare(torch.ones(1), torch.ones(1), scales=False)
    judge.prims()
    is_sound = bool(exported)
    for target in options.to or ["prims"]:
        counts: collections.Counter[str] = collections.Counter()
        for place in exported:
            verdict = isolated(
                functools.partial(judge.verdict, place, target, options.backend, options.suite != "opinfo"), seconds=120
            )
            counts[(verdict or "crash").split()[0]] += 1
            if verdict != "ok":
                print(f"{place.name}: {verdict or 'crash'}", flush=True)
        print(f"{counts['ok']} of {len(exported)} lower to {target} and match; {dict(counts)}")
        is_sound = is_sound and counts["WRONG"] + counts["crash"] == 0
    print(f"PyTorch could not export {len(chosen) - len(exported)} more.")
    return 0 if is_sound else 1


if __name__ == "__main__":
    sys.exit(main())
