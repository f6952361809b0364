"""Runs clang-tidy on C++ files in parallel: `tidy.py BUILD_FOLDER FILE...`.

It is slow, so a clean result is remembered under a hash of all that could change it: the tool, its settings, the
compiler flags and the preprocessed source.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "primref" / "tidy"
# As Meson names it to GCC, and to Clang.
PRECOMPILED_HEADER = re.compile(r" -fpch-preprocess -include \S+| -include-pch \S+")


def compiler_flags(command: str) -> list[str]:
    """Without the compiler, its outputs, its input, and the precompiled header, which would hide a missing #include."""
    words = shlex.split(PRECOMPILED_HEADER.sub("", command))
    first = next(i for i, word in enumerate(words) if word.startswith("-"))
    return [word for word in words[first : words.index("-MD")] if not word.startswith("-fdiagnostics")]


def is_clean(source: Path, flags: list[str], build: Path, settings: bytes) -> bool:
    relative = os.path.relpath(source, build)
    text = subprocess.run(["c++", "-E", "-C", "-P", *flags, relative], cwd=build, capture_output=True).stdout
    stamp = CACHE / hashlib.sha256(settings + " ".join(flags).replace(str(ROOT), "").encode() + text).hexdigest()
    if text and stamp.exists():
        return True
    result = subprocess.run(
        ["clang-tidy", "--quiet", relative, "--", *flags], cwd=build, capture_output=True, text=True
    )
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main(build: Path, sources: list[Path]) -> int:
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = {(build / entry["file"]).resolve(): entry["command"] for entry in entries}
    # Examples are built by projects of their own, and see what the command sees.
    fallback = commands[ROOT / "cli" / "main.cpp"].replace(" -MD ", " -I../pass/include -MD ")
    settings = subprocess.check_output(["clang-tidy", "--version"]) + (ROOT / ".clang-tidy").read_bytes()
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = [pool.submit(is_clean, s, compiler_flags(commands.get(s, fallback)), build, settings) for s in sources]
    failed = sum(not job.result() for job in jobs)
    print(f"clang-tidy: {len(jobs) - failed} files clean, {failed} not")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), [Path(name).resolve() for name in sys.argv[2:]]))
