"""Sums up an LCOV report from standard input. A template's line counts if any instance reaches it."""

import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    reached: defaultdict[str, list[bool]] = defaultdict(list)
    lines: list[bool] = []
    for record in sys.stdin:
        kind, _, rest = record.strip().partition(":")
        if kind == "SF" and rest.endswith(".inc"):
            lines = []  # Embedded text, not code.
        elif kind == "SF":
            path = Path(rest).resolve()
            parts = path.relative_to(ROOT).parts if path.is_relative_to(ROOT) else ("elsewhere",)
            lines = reached["/".join(parts[: 2 if parts[0] == "kernels" else 1])]
        elif kind == "DA":
            lines.append(rest.split(",")[1] != "0")
    for folder, lines in sorted(reached.items()):
        print(f"{folder:14}{sum(lines) / len(lines):7.1%} of {len(lines):,} lines")


if __name__ == "__main__":
    main()
