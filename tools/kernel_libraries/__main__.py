"""Runs `primref.testing` on libraries of Triton kernels: on the GPU if there is one, and else in Triton's interpreter.

PYTHONPATH=tools python -m kernel_libraries SUITE[:PATTERN]... [--processes N] [--seconds S]

A suite is a library: liger, gems, fla or conch. `mutants` is tests/interop/kernel_mutants.py on the same device, and
`findings` runs the scripts in examples/findings. The exit status is 1 if a right kernel or a script fails, or a mutant
passes. A library's failures are what the run is for.
"""

import argparse
import contextlib
import functools
import importlib
import io
import os
import re
import runpy
import sys
import textwrap
import time
from collections import Counter
from typing import Any

import torch
import triton_setup

# isort: split
import torch._dynamo  # Once, for the first export of every process. It imports Triton, which must be set up by then.

from . import FINDINGS, ROOT
from .workers import Jobs, Result, run_jobs

LIBRARIES = {"liger": "liger", "gems": "gems", "fla": "fla_core", "conch": "conch_kernels"}
BAD = {"missed", "alarm", "gone"}


def library_job(entry: Any, options: argparse.Namespace) -> Result:
    """After a failure that can be left out, it looks for the next one."""
    from primref import testing

    skip, reports = [*entry.options.get("skip", []), *options.skip], []
    for _ in range(options.causes):
        chosen = entry.options | {"skip": skip, "seconds": options.seconds, "failures": options.failures}
        reports.append(report := testing.check(entry.kernel, entry.reference, entry.arguments(), **chosen))
        if not report.skip or report.check == "crash":
            break
        # A kernel that ignores one stride is likely to ignore them all, and that is one fault.
        skip += [*report.skip, *["layouts"] * any(name in testing.layouts.LAYOUTS for name in report.skip)]
    status = "passed" if reports[0].ok else "unusable" if reports[0].check in ("", "raises") else "failed"
    return Result(
        status, "\n".join(re.sub(r"\n\s*\n", "\n", report.text) for report in reports), report.check == "crash"
    )


def mutant_job(data: Any, name: str, options: argparse.Namespace) -> Result:
    from primref import testing

    kernel, reference, make, chosen = data.KERNELS[name.partition("/")[0]]
    torch.manual_seed(options.seed)
    with torch.device(triton_setup.device):
        chosen = chosen | {"seconds": options.seconds, "seed": options.seed, "failures": options.failures}
        report = testing.check(data.MUTANTS.get(name, kernel), reference, make(), **chosen)
    status = ("missed" if report.ok else "found") if name in data.MUTANTS else "passed" if report.ok else "alarm"
    return Result(status, report.text if status in BAD else report.text.partition("\n")[0], report.check == "crash")


def finding_job(name: str) -> Result:
    output = io.StringIO()
    try:
        with contextlib.redirect_stdout(output):
            runpy.run_path(str(FINDINGS / f"{name}.py"))
    except (Exception, SystemExit) as error:
        return Result("gone", f"{output.getvalue()}{type(error).__name__}: {error}"[-800:], "CUDA" in str(error))
    return Result("confirmed", output.getvalue().strip())


def load(suites: list[str], options: argparse.Namespace) -> Jobs:
    torch.set_num_threads(1)
    jobs: Jobs = {}
    for suite, _, pattern in (each.partition(":") for each in suites):
        found: Jobs
        if suite == "findings":
            names = sorted(path.stem for path in FINDINGS.glob("*.py") if path.stem != "triton_setup")
            found = {name: functools.partial(finding_job, name) for name in names}
        elif suite == "mutants":
            sys.path.append(str(ROOT / "tests/interop"))
            data = importlib.import_module("kernel_mutants")
            found = {name: functools.partial(mutant_job, data, name, options) for name in data.KERNELS | data.MUTANTS}
        else:
            entries = importlib.import_module(f".{LIBRARIES[suite]}", __package__).ENTRIES
            found = {name: functools.partial(library_job, entry, options) for name, entry in entries.items()}
        jobs |= {f"{suite} {name}": job for name, job in found.items() if re.search(pattern, name)}
    return jobs


def main() -> int:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    cli.add_argument("suites", nargs="+", metavar="SUITE[:PATTERN]")
    cli.add_argument("--processes", type=int, default=os.cpu_count())
    cli.add_argument("--seconds", type=float, default=10, help="for each run of one kernel")
    cli.add_argument("--causes", type=int, default=3, help="the most failures to look for in one kernel")
    cli.add_argument("--skip", nargs="*", default=[], help="more for a library's kernels to skip")
    cli.add_argument("--seed", type=int, default=0, help="for the mutants")
    cli.add_argument("--deadline", type=float, default=float("inf"), help="the seconds after which all ends")
    cli.add_argument("--failures", default="primref-failures", help="the folder for the scripts")
    options = cli.parse_args()
    if unknown := {suite.partition(":")[0] for suite in options.suites} - {*LIBRARIES, "mutants", "findings"}:
        cli.error(f"there is no suite {min(unknown)!r}")

    counts: Counter[str] = Counter()
    timeout = 30 + 3 * options.causes * max(options.seconds, 5)
    deadline = time.monotonic() + options.deadline
    for name, result in run_jobs(
        functools.partial(load, options.suites, options), options.processes, timeout, deadline
    ):
        counts[result.status] += 1
        print(f"{result.status}: {name}\n{textwrap.indent(result.text, '    ')}", flush=True)
    print(f"{' '.join(options.suites)}: " + ", ".join(f"{count} {status}" for status, count in sorted(counts.items())))
    return int(not counts or bool(BAD & counts.keys()))


if __name__ == "__main__":
    sys.exit(main())
