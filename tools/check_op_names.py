"""Fails if C++ code compares an op's name with text: `check_op_names.py FILE...`.

A pass asks the op's definition or `effects_of`. A rewrite that is about one op names it through `aten()`, in
refs/internal/primref/internal/named_ops.h.
"""

import re
import sys
from pathlib import Path

# These have no other use for comparing text, so any comparison with a literal counts.
PASSES = (
    "decomp/",
    "runtime/",
    "meta/graph_builder",
    "meta/region_building",
    "conform/check/error_tracker",
    "conform/check/tracked_functions",
)
# These define particular ops or draw their arguments, and learn nothing about other ops.
EXEMPT = ("tests/", "examples/", "conform/generate/", "prims/", "refs/")

LITERAL = r'"[^"]*"'
COMPARISON = re.compile(
    rf"[=!]=\s*{LITERAL}|{LITERAL}\s*[=!]=|StringSwitch|is_contained\([^;]*{LITERAL}"
    rf"|\.(starts_?with|ends_?with|consume_front|consume_back|contains|find|compare|equals|position_of)\(\s*{LITERAL}"
)
NAME = r"(\bfamily\(\)|signature\.(base|name|overload)\b|\bop(\.|->)name\(\))"
NAME_COMPARISON = re.compile(
    rf"{NAME}\s*([=!]=\s*{LITERAL}|\.(starts_with|ends_with|find)\()|{LITERAL}\s*[=!]=[^;&|]*{NAME}"
    rf"|StringSwitch<[^;]*{NAME}"
)
# A name that is kept in a variable, or looked up in a list, can be compared where no pattern sees it.
NAME_IN_PASS = re.compile(rf"is_contained\([^;]*{NAME}|{NAME}\s*[=!]=|[=!]=\s*[\w.>-]*{NAME}")


def offences(name: str, text: str) -> list[str]:
    # An operator's own spelling is no comparison.
    text = re.sub(r'"[=!]="', '"operator"', text)
    if name.startswith(EXEMPT):
        return []
    code = re.sub(r"^\s*//.*", "", text, flags=re.MULTILINE)
    patterns = [NAME_COMPARISON, *([COMPARISON, NAME_IN_PASS] if name.startswith(PASSES) else [])]
    found = sorted({match[0] for pattern in patterns for match in pattern.finditer(code)})
    return [f"{name}: `{' '.join(words.split())}` goes by an op's name; ask its definition" for words in found]


if __name__ == "__main__":
    problems = [problem for name in sys.argv[1:] for problem in offences(name, Path(name).read_text())]
    print("\n".join(problems) or "No code goes by an op's name.")
    sys.exit(1 if problems else 0)
