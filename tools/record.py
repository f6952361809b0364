"""Records cases from eager CPU PyTorch.

    record.py random FOLDER [--seed N] [--count N] [--per-op N] [--family NAME]
    record.py answer FILE

`random` writes one case file for each family of ops. `answer` fills in the `expect` of each case in a file that lacks
one, so a new case needs only a name, an op and arguments.
"""

import argparse
import json
import os
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from recorder import (
    arrangement_calls,
    formula_calls,
    image_calls,
    indexing_calls,
    layer_calls,
    other_calls,
    summary_calls,
)
from recorder.draw import Draw
from recorder.encoding import encode
from recorder.oracle import UnknownDType, answer

# On newer processors oneDNN would take over half-precision convolutions, and give them other strides.
os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"

FAMILIES = indexing_calls.GENERATORS | other_calls.GENERATORS
FAMILIES |= layer_calls.GENERATORS | image_calls.GENERATORS
FAMILIES |= formula_calls.GENERATORS | summary_calls.GENERATORS | arrangement_calls.GENERATORS


def write_cases(path: Path, cases: list[dict[str, Any]]) -> None:
    version = torch.__version__.split("+")[0]
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
    path.write_text(
        f'{{"format":"primref.cases","version":1,"recorded_with":"torch {version} cpu","cases":[\n{lines}\n]}}\n'
    )


def record_family(family: str, seed: int, count: int, per_op: int | None = None) -> list[dict[str, Any]]:
    """With `per_op`, keeps only so many answered calls of each overload, and half as many refused ones."""
    draw = Draw(f"{family} {seed}")
    kept: Counter[tuple[str, bool]] = Counter()
    cases = []
    for number in range(count):
        call = draw.choice(FAMILIES[family])(draw)
        op = call.op if call.op.endswith("etitem") else f"aten.{call.op}" + ("" if "." in call.op else ".default")
        case = {"name": f"{family}/{seed}-{number}", "op": op, "args": encode(call.args)}
        if call.kwargs:
            case["kwargs"] = {key: encode(value) for key, value in call.kwargs.items()}
        try:
            case["expect"] = answer(case, call.rounds)
        except UnknownDType:
            continue
        is_refused = "error" in case["expect"]
        kept[op, is_refused] += 1
        if per_op is None or kept[op, is_refused] <= (per_op // 2 if is_refused else per_op):
            cases.append(case)
    return cases


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    cli.add_argument("command", choices=["random", "answer"])
    cli.add_argument("path", type=Path)
    cli.add_argument("--seed", type=int, default=0)
    cli.add_argument("--count", type=int, default=3000, help="calls to draw for each family")
    cli.add_argument("--per-op", type=int, help="keep only so many of each overload")
    cli.add_argument("--family", choices=FAMILIES, action="append")
    cli.add_argument("--rounds", action="store_true", help="`answer` gives floating results a tolerance")
    options = cli.parse_args()
    torch.set_num_threads(1)
    if options.command == "answer":
        cases = json.loads(options.path.read_text(encoding="utf-8-sig"))["cases"]
        write_cases(options.path, [c if "expect" in c else c | {"expect": answer(c, options.rounds)} for c in cases])
        return
    options.path.mkdir(parents=True, exist_ok=True)
    for family in options.family or FAMILIES:
        write_cases(options.path / f"{family}.json", record_family(family, options.seed, options.count, options.per_op))


if __name__ == "__main__":
    main()
