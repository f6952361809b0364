"""Checks and times primref's CUDA backend on this machine's GPU, and writes one report."""

import argparse
import os
import subprocess
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent
UNPACKED = BUNDLE / "unpacked"
CONFORM = [str(UNPACKED / "bin/primref"), "conform", "--backend", "cuda"]
# A step fails if it lists a skipped case.
INDEXING_CASES = [*CONFORM, str(UNPACKED / "cases"), "--verbose"]
MEMCHECK = ["compute-sanitizer", "--error-exitcode", "1", "--tool", "memcheck"]
INITCHECK = ["compute-sanitizer", "--error-exitcode", "1", "--tool", "initcheck"]
SECONDS = 460


def script(name: str, *arguments: str) -> list[str]:
    return [sys.executable, "-u", str(BUNDLE / name), *arguments]


# The checks share the GPU. Each timing has it alone.
CHECKS = {
    "cases": INDEXING_CASES,
    "cases, lowered": [*INDEXING_CASES, "--target", "prims"],
    "cases of other ops": [*CONFORM, str(UNPACKED / "other_cases")],
    "against cpu": script("checks.py", "against_cpu"),
    "behaviour": script("checks.py", "repeats", "extremes", "bad_indices", "streams", "huge_tensors", "host_fallback"),
    "memcheck, cases": MEMCHECK + INDEXING_CASES,
    "memcheck, large shapes": MEMCHECK + script("checks.py", "against_cpu", "bad_indices"),
    "initcheck, large shapes": INITCHECK + script("checks.py", "against_cpu"),
}
TIMINGS = {
    "workloads": script("workloads.py", "--device", "cuda"),
    "modes and bandwidth": script("timings.py"),
}


def run(name: str, command: list[str], deadline: float) -> tuple[bool, str]:
    """Whether the step passed, and its part of the report."""
    environment = os.environ | {
        "LD_LIBRARY_PATH": f"{UNPACKED / 'lib'}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":"),
        "PYTHONPATH": str(UNPACKED / "python"),
    }
    start = time.monotonic()
    try:
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=deadline - start)
        passed, output = done.returncode == 0 and "\nskipped " not in f"\n{done.stdout}", done.stdout + done.stderr
    except (OSError, subprocess.TimeoutExpired) as error:
        passed, output = False, str(error)
    last_lines = "\n".join(output.strip().splitlines()[-60:])
    text = f"## {name}: {'ok' if passed else 'FAILED'}, {time.monotonic() - start:.0f} s\n\n```\n{last_lines}\n```\n"
    print(text, flush=True)
    return passed, text


def main() -> int:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--report", type=Path, default=BUNDLE / "report.md")
    cli.add_argument("steps", nargs="*", help=f"by default all of: {'; '.join(CHECKS | TIMINGS)}")
    options = cli.parse_args()
    if unknown := set(options.steps) - set(CHECKS | TIMINGS):
        cli.error(f"there is no step {min(unknown)!r}")
    deadline = time.monotonic() + SECONDS
    with tarfile.open(BUNDLE / "primref.tar.gz") as archive:
        archive.extractall(UNPACKED, filter="data")

    chosen = options.steps or CHECKS | TIMINGS
    results = [run("machine", script("checks.py", "machine"), deadline)]
    with ThreadPoolExecutor(len(CHECKS)) as pool:
        results += pool.map(lambda name: run(name, CHECKS[name], deadline), [name for name in CHECKS if name in chosen])
    results += [run(name, command, deadline) for name, command in TIMINGS.items() if name in chosen]
    failures = sum(not passed for passed, _ in results)
    verdict = f"{failures} of {len(results)} steps failed."
    options.report.write_text("\n".join(["# primref on a GPU\n", f"{verdict}\n", *(text for _, text in results)]))
    print(f"{verdict} The report is {options.report}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
