"""Prints the failures in JUnit reports, and then `N passed, N failed`. A missing report counts as a failure."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def main(reports: list[str]) -> int:
    counts: Counter[str] = Counter()
    for report in map(Path, reports):
        try:
            tests = list(ElementTree.parse(report).iter("testcase"))
        except (OSError, ElementTree.ParseError):
            tests = []
        if not tests:
            print(f"FAILED: {report} reports no test; its runner may have crashed")
            counts["failed"] += 1
        for test in tests:
            problems = test.findall("failure") + test.findall("error")
            counts["failed" if problems else "passed" if test.find("skipped") is None else "skipped"] += 1
            for problem in problems[:5]:
                print(f"FAILED {test.get('name')}\n{(problem.text or '').strip()}\n")
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    print(f"{counts['passed']} passed, {counts['failed']} failed{skipped}")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
