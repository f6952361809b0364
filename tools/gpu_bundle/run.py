"""Checks and times primref's CUDA backend on this machine's GPU, and writes one report."""

import argparse
import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from steps import BUNDLE, UNPACKED, Phase, Step, steps_for

REPORTED_LINES = 60


def unpack() -> None:
    """Once, since other programs may be running what is there. Packing a new bundle removes it."""
    if UNPACKED.exists():
        return
    with tarfile.open(BUNDLE / "primref.tar.gz") as archive, tempfile.TemporaryDirectory(dir=BUNDLE) as folder:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(Path(folder, "whole"))
        Path(folder, "whole").rename(UNPACKED)


def search_paths() -> dict[str, str]:
    """The environment's, with the unpacked bundle in front."""
    folders = {"PATH": ["bin"], "LD_LIBRARY_PATH": ["lib"], "PYTHONPATH": ["python", "bench", "tools"]}
    return {
        variable: ":".join(filter(None, [*(str(UNPACKED / name) for name in names), os.environ.get(variable)]))
        for variable, names in folders.items()
    }


def finish(step: Step, seconds: float) -> tuple[int | None, str]:
    """The status, or None if the time ran out, and all that the step has printed."""
    environment = os.environ | search_paths() | {"PYTHONUNBUFFERED": "1"} | step.environment
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            step.command, env=environment, cwd=BUNDLE, stdout=log, stderr=log, start_new_session=True
        )
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            # A worker that lived on would disturb the timings.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        log.seek(0)
        return status, log.read()


def outcome(step: Step, seconds: float) -> tuple[bool, str]:
    if seconds <= 0:
        return False, "No time was left for this step."
    try:
        status, output = finish(step, seconds)
    except OSError as error:
        return False, str(error)
    if status is None:
        return False, f"{output}\nThe step was stopped after {seconds:.0f} s."
    if status == 0 and not all(re.search(f"^{line}$", output, re.MULTILINE) for line in step.results):
        return False, f"{output}\nThe step, or a part of it, has skipped cases, or checked or measured nothing."
    return status == 0, output


def run(name: str, step: Step, deadline: float) -> tuple[bool, str]:
    """Whether the step passed, and its part of the report."""
    start = time.monotonic()
    passed, output = outcome(step, min(step.seconds, deadline - start))
    # conform's table of counts has a row for each op, and would crowd out the failures.
    lines = [line[:400] for line in output.strip().splitlines() if not re.fullmatch(r"[\w.]+ {2,}[\d ]+", line)]
    last_lines = "\n".join(lines[-REPORTED_LINES:])
    text = f"## {name}: {'ok' if passed else 'FAILED'}, {time.monotonic() - start:.0f} s\n\n```\n{last_lines}\n```\n"
    print(text, flush=True)
    return passed, text


def main() -> int:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu tries the runner without a GPU")
    cli.add_argument("--tiny", action="store_true", help="take seconds, at sizes whose times mean nothing")
    cli.add_argument("--seconds", type=float, default=470, help="after which every step is stopped")
    cli.add_argument("--report", type=Path, default=BUNDLE / "report.md")
    cli.add_argument("--unpack", action="store_true", help="run nothing, and print a shell's command to use the bundle")
    cli.add_argument("steps", nargs="*", help=f"by default all of: {', '.join(steps_for('cuda', False))}")
    options = cli.parse_args()
    steps = steps_for(options.device, options.tiny)
    if unknown := set(options.steps) - set(steps):
        cli.error(f"there is no step {min(unknown)!r} on {options.device}")
    deadline = time.monotonic() + options.seconds
    unpack()
    if options.unpack:
        print(shlex.join(["export", *(f"{name}={value}" for name, value in search_paths().items())]))
        return 0

    results: list[tuple[bool, str]] = []
    for phase in Phase:
        chosen = [name for name in steps if name in (options.steps or steps) and steps[name].phase is phase]
        with ThreadPoolExecutor(1 if phase is Phase.TIMINGS and not options.tiny else len(steps)) as pool:
            results += pool.map(lambda name: run(name, steps[name], deadline), chosen)
    failures = sum(not passed for passed, _ in results)
    verdict = f"{failures} of {len(results)} steps failed."
    title = f"# primref on {options.device}{', at tiny sizes' * options.tiny}\n"
    options.report.write_text("\n".join([title, f"{verdict}\n", *(text for _, text in results)]))
    print(f"{verdict} The report is {options.report}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
