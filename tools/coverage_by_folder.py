"""Sums up gcovr's JSON report: `coverage_by_folder.py REPORT`. A template's line counts if any instance reaches it."""

import json
import sys
from collections import defaultdict
from pathlib import Path


def main(report: Path) -> None:
    known: defaultdict[str, set[tuple[str, int]]] = defaultdict(set)
    reached = set()
    for file in json.loads(report.read_text())["files"]:
        parts = Path(file["file"]).parts
        for line in file["lines"]:
            place = file["file"], line["line_number"]
            known["/".join(parts[: 2 if parts[0] == "kernels" else 1])].add(place)
            if line["count"]:
                reached.add(place)
    for folder, lines in sorted(known.items()):
        print(f"{folder:14}{len(lines & reached) / len(lines):7.1%} of {len(lines):,} lines")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
