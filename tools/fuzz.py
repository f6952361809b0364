"""Runs libFuzzer on each target: `fuzz.py BUILD_FOLDER [--seconds N] [TARGET...]`.

It starts from tests/fuzz/corpus and from seeds that it makes of the project's own files. What it learns and finds stays
in the build folder. An input that shows a fault belongs in tests/fuzz/corpus once that is mended.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FORMATS = ROOT / "tests" / "formats"
CORPUS = ROOT / "tests" / "fuzz" / "corpus"


def seeds(target: str) -> Iterator[bytes]:
    cases = {
        case["op"]: case for path in (ROOT / "golden").rglob("*.json") for case in json.loads(path.read_text())["cases"]
    }
    if target == "case":
        for case in cases.values():
            yield json.dumps({"format": "primref.cases", "version": 1, "cases": [case]}).encode()
    elif target == "ops":
        yield from (op.encode() + b" " + bytes(24) for op in cases)
    elif target == "target":
        yield from (path.read_bytes() for path in [*(ROOT / "targets").glob("*.json"), *FORMATS.glob("*/target.json")])
    elif target == "graph":
        yield from (path.read_bytes() for path in FORMATS.glob("*/*.json") if b"primref.graph" in path.read_bytes())
    elif target == "safetensors":
        yield from (path.read_bytes() for path in (ROOT / "examples").glob("*.safetensors"))
    elif target == "pt2":
        for path in [*FORMATS.glob("*/*.pt2"), *(ROOT / "examples").glob("*.pt2")]:
            yield path.read_bytes()
            with zipfile.ZipFile(path) as archive:
                yield from (archive.read(name) for name in archive.namelist() if name.endswith("/model.json"))


def fuzz(target: str, build: Path, seconds: int) -> bool:
    folder = build / "fuzz" / target
    (learned := folder / "learned").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds(target)):
        (learned / f"seed-{number}").write_bytes(seed)
    # Each fault is kept, and the run goes on.
    flags = ["-fork=1", "-ignore_crashes=1", "-ignore_timeouts=1", "-ignore_ooms=1", "-timeout=10"]
    command = [
        build / "tests" / "fuzz" / "primref_fuzz",
        *flags,
        f"-max_total_time={seconds}",
        learned,
        CORPUS / target,
    ]
    variables = os.environ | {
        "PRIMREF_FUZZ": target,
        "OMP_NUM_THREADS": "1",
        "ASAN_OPTIONS": "allocator_may_return_null=1",
    }
    log = subprocess.run(
        list(map(str, command)), cwd=folder, env=variables, capture_output=True, text=True, errors="replace"
    ).stderr
    faults = [path for path in folder.iterdir() if path.name.startswith(("crash-", "timeout-", "oom-", "leak-"))]
    counts = re.findall(r"^#(\d+):", log, re.MULTILINE)
    print(
        f"{target}: {int(counts[-1]):,} inputs, {len(faults)} faults in {folder}" if counts else log[-2000:], flush=True
    )
    return bool(counts) and not faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("targets", nargs="*", default=sorted(path.name for path in CORPUS.iterdir()))
    parser.add_argument("--seconds", type=int, default=600)
    options = parser.parse_intermixed_args()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda target: fuzz(target, options.build.resolve(), options.seconds), options.targets))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
