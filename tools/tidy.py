"""Runs clang-tidy on C++ files in parallel: `tidy.py BUILD_FOLDER FILE...`.

Most of its time goes to the headers, so files with the same flags are checked several at a time, as one source that
includes them. A batch that isn't clean is split until the file at fault stands alone. A clean result is remembered
under a hash of all that could change it: the tool, its settings, the compiler flags and the preprocessed source.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "primref" / "tidy"
LARGEST_BATCH = 16
# As Meson names it to GCC, and to Clang.
PRECOMPILED_HEADER = re.compile(r" -fpch-preprocess -include \S+| -include-pch \S+")
NEEDS_OWN_SOURCE = re.compile(r"^(#define|int main\(|NB_MODULE|extern \"C\")", re.MULTILINE)
UNNAMED_NAMESPACE = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.MULTILINE | re.DOTALL)
DEFINED_NAME = re.compile(r"^(?!template|requires)\w[^\n(={]*?\b(\w+)(?=\(| =|\{| \{| :|;)", re.MULTILINE)
FUNCTION_TYPE_OR_CONSTANT = re.compile(r"(?<![.>\w])(?:\w+(?=\()|k?[A-Z]\w*)")
COMMENT_OR_TEXT = re.compile(r'"(?:[^"\\\n]|\\.)*"|//.*')


class Source:
    def __init__(self, path: Path) -> None:
        self.path = path
        text = path.read_text()
        self.stands_alone = NEEDS_OWN_SOURCE.search(text) is not None
        self.own_names = set(DEFINED_NAME.findall("\n".join(UNNAMED_NAMESPACE.findall(text))))
        self.used_names = self.own_names | set(FUNCTION_TYPE_OR_CONSTANT.findall(COMMENT_OR_TEXT.sub("", text)))

    def may_follow(self, earlier: "Source") -> bool:
        return not (self.stands_alone or earlier.stands_alone or self.used_names & earlier.own_names)


def batches_of(paths: list[Path]) -> list[list[Path]]:
    batches: list[list[Source]] = []
    for source in map(Source, paths):
        fitting = (each for each in batches if len(each) < LARGEST_BATCH and all(map(source.may_follow, each)))
        if batch := next(fitting, None):
            batch.append(source)
        else:
            batches.append([source])
    return [[source.path for source in batch] for batch in batches]


def compiler_flags(command: str) -> tuple[str, ...]:
    """Without the compiler, its outputs, its input and the precompiled header."""
    words = shlex.split(PRECOMPILED_HEADER.sub("", command))
    first = next(i for i, word in enumerate(words) if word.startswith("-"))
    return tuple(word for word in words[first : words.index("-MD")] if not word.startswith("-fdiagnostics"))


def count_unclean(batch: list[Path], flags: tuple[str, ...], build: Path, settings: bytes) -> int:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp", dir=build) as joined:
        joined.write("".join(f'#include "{os.path.relpath(path, build)}"\n' for path in batch))
        joined.flush()
        source = os.path.relpath(batch[0] if len(batch) == 1 else joined.name, build)
        text = subprocess.run(["c++", "-E", "-C", "-P", *flags, source], cwd=build, capture_output=True).stdout
        stamp = CACHE / hashlib.sha256(settings + " ".join(flags).replace(str(ROOT), "").encode() + text).hexdigest()
        if text and stamp.exists():
            return 0
        command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", source, "--", *flags]
        result = subprocess.run(command, cwd=build, capture_output=True, text=True)
    if result.returncode == 0:
        unclean = 0
    elif len(batch) == 1:
        print(result.stdout or result.stderr, flush=True)
        unclean = 1
    else:
        half = len(batch) // 2
        unclean = sum(count_unclean(part, flags, build, settings) for part in (batch[:half], batch[half:]))
    if unclean == 0:
        stamp.touch()
    return unclean


def main(build: Path, sources: list[Path]) -> int:
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = {(build / entry["file"]).resolve(): entry["command"] for entry in entries}
    # Examples are built by projects of their own, and see what the command sees.
    fallback = commands[ROOT / "cli" / "main.cpp"].replace(" -MD ", " -I../pass/include -MD ")
    by_flags = defaultdict(list)
    for source in sources:
        by_flags[compiler_flags(commands.get(source, fallback))].append(source)
    settings = subprocess.check_output(["clang-tidy", "--version"]) + (ROOT / ".clang-tidy").read_bytes()
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = [
            pool.submit(count_unclean, batch, flags, build, settings)
            for flags, paths in by_flags.items()
            for batch in batches_of(paths)
        ]
    failed = sum(job.result() for job in jobs)
    print(f"clang-tidy: {len(sources) - failed} files clean, {failed} not")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), [Path(name).resolve() for name in sys.argv[2:]]))
