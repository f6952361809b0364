"""Checks and times primref's CUDA backend on this machine's GPU, and writes one report."""

import argparse
import dataclasses
import os
import re
import shlex
import subprocess
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent
UNPACKED = BUNDLE / "unpacked"
SECONDS = 460


@dataclasses.dataclass
class Step:
    command: list[str]
    # Patterns for the lines that show that the step did its work. It fails without one of them, whatever its status.
    results: list[str]
    # The checks share the device. Each timing has it alone.
    is_timing: bool = False

    def under(self, sanitizer: str) -> "Step":
        return Step(["compute-sanitizer", "--error-exitcode", "1", "--tool", sanitizer, *self.command], self.results)


def steps_for(device: str, is_tiny: bool) -> dict[str, Step]:
    def cases(*options: str) -> Step:
        """A case for which the backend has no kernel is skipped and counted."""
        command = [str(UNPACKED / "bin/primref"), "conform", str(UNPACKED / "cases"), "--backend", device, *options]
        command += ["--failures", str(BUNDLE / "failures"), *["--shard", "1/20"] * is_tiny]
        return Step(command, [r"[1-9]\d* passed, 0 failed, \d+ skipped"])

    def script(file: str, *names: str) -> Step:
        command = [sys.executable, "-u", str(BUNDLE / file), "--device", device, *["--tiny"] * is_tiny, *names]
        return Step(command, [rf"{name}: [1-9]\d* .*" for name in names], is_timing=file == "timings.py")

    behaviours = ["repeats", "extremes", "bad_indices", "streams", "huge_tensors", "host_fallback"]
    sanitized = {
        "memcheck, cases": cases().under("memcheck"),
        "memcheck, large shapes": script("checks.py", "against_cpu", "bad_indices").under("memcheck"),
        "initcheck, large shapes": script("checks.py", "against_cpu").under("initcheck"),
    }
    return {
        "cases": cases(),
        "cases, lowered": cases("--target", "prims"),
        "against cpu": script("checks.py", "against_cpu"),
        "behaviour": script("checks.py", *behaviours),
        **(sanitized if device == "cuda" else {}),
        "workloads": script("timings.py", "workloads"),
        "modes and bandwidth": script("timings.py", "modes", "bandwidth"),
    }


def search_paths() -> dict[str, str]:
    """The environment's, with the unpacked bundle in front."""
    folders = {"PATH": ["bin"], "LD_LIBRARY_PATH": ["lib"], "PYTHONPATH": ["python", "bench", "tools"]}
    return {
        variable: ":".join(filter(None, [*(str(UNPACKED / name) for name in names), os.environ.get(variable)]))
        for variable, names in folders.items()
    }


def run(name: str, step: Step, deadline: float) -> tuple[bool, str]:
    """Whether the step passed, and its part of the report."""
    environment = os.environ | search_paths()
    start = time.monotonic()
    try:
        done = subprocess.run(step.command, env=environment, capture_output=True, text=True, timeout=deadline - start)
        has_results = all(re.search(f"^{line}$", done.stdout, re.MULTILINE) for line in step.results)
        passed, output = done.returncode == 0 and has_results, done.stdout + done.stderr
        if done.returncode == 0 and not has_results:
            output += "\nThe step, or a part of it, checked or measured nothing."
    except (OSError, subprocess.TimeoutExpired) as error:
        passed, output = False, str(error)
    last_lines = "\n".join(output.strip().splitlines()[-60:])
    text = f"## {name}: {'ok' if passed else 'FAILED'}, {time.monotonic() - start:.0f} s\n\n```\n{last_lines}\n```\n"
    print(text, flush=True)
    return passed, text


def main() -> int:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu tries the runner without a GPU")
    cli.add_argument("--tiny", action="store_true", help="take seconds, at sizes whose times mean nothing")
    cli.add_argument("--report", type=Path, default=BUNDLE / "report.md")
    cli.add_argument("--unpack", action="store_true", help="run nothing, and print a shell's command to use the bundle")
    cli.add_argument("steps", nargs="*", help=f"by default all of: {'; '.join(steps_for('cuda', False))}")
    options = cli.parse_args()
    steps = steps_for(options.device, options.tiny)
    if unknown := set(options.steps) - set(steps):
        cli.error(f"there is no step {min(unknown)!r} on {options.device}")
    deadline = time.monotonic() + SECONDS
    with tarfile.open(BUNDLE / "primref.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(UNPACKED)
    if options.unpack:
        print(shlex.join(["export", *(f"{name}={value}" for name, value in search_paths().items())]))
        return 0

    chosen = [name for name in steps if name in (options.steps or steps)]
    shared = [name for name in chosen if options.tiny or not steps[name].is_timing]
    with ThreadPoolExecutor(len(steps)) as pool:
        results = list(pool.map(lambda name: run(name, steps[name], deadline), shared))
    results += [run(name, steps[name], deadline) for name in chosen if name not in shared]
    failures = sum(not passed for passed, _ in results)
    verdict = f"{failures} of {len(results)} steps failed."
    title = f"# primref on {options.device}{', at tiny sizes' * options.tiny}\n"
    options.report.write_text("\n".join([title, f"{verdict}\n", *(text for _, text in results)]))
    print(f"{verdict} The report is {options.report}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
