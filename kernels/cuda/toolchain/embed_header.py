"""Writes a header, with the project's headers that it includes, as one C++ string literal."""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

INCLUDE = re.compile(r'#include (?:"(?P<beside>.+)"|<(?P<public>primref/.+)>)')


def lines_of(header: Path, public_folder: Path, seen: list[Path]) -> Iterator[str]:
    """Each header comes once, where it is first included. Compilers still name its own file and lines."""
    if header in seen:
        return
    seen.append(header)
    yield f'#line 1 "{header.name}"'
    for number, line in enumerate(header.read_text().splitlines(), start=1):
        if include := INCLUDE.match(line):
            path = header.parent / include["beside"] if include["beside"] else public_folder / include["public"]
            yield from lines_of(path.resolve(), public_folder, seen)
            yield f'#line {number + 1} "{header.name}"'
        else:
            yield "" if line == "#pragma once" else line


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    for name in ["header", "public_folder", "output", "depfile"]:
        cli.add_argument(name, type=Path)
    options = cli.parse_args()
    seen: list[Path] = []
    text = "\n".join(lines_of(options.header.resolve(), options.public_folder, seen))
    options.output.write_text(f'R"embedded({text}\n)embedded"\n')
    escaped = (str(path).replace(" ", r"\ ") for path in seen)
    options.depfile.write_text(f"{options.output}: {' '.join(escaped)}\n")


if __name__ == "__main__":
    main()
