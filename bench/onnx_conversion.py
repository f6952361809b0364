"""Times the conversion of exports to ONNX beside `torch.onnx.export`, and counts how many each converts.

Both start from the same `ExportedProgram` in memory, and end with a file. primref is also timed from the archive, which
it reads without PyTorch. The times are CPU times.
"""

import argparse
import gc
import logging
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnxruntime
import primref.torch
import torch

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "gin_int32.pt2"
FROM_ARCHIVE = "primref from the archive"
CONVERTERS: dict[str, Callable[[Any, Path], Any]] = {
    "primref": primref.torch.to_onnx,
    "torch.onnx": lambda program, path: torch.onnx.export(program, (), path, verbose=False),
}


def seconds_to_convert(convert: Callable[[Any, Path], Any], program: Any) -> float | None:
    """None if it fails, or if ONNX Runtime cannot load its file."""
    gc.collect()  # Neither should pay for what the other has left.
    with tempfile.TemporaryDirectory() as folder:
        try:
            start = time.process_time()
            convert(program, Path(folder, "model.onnx"))
            seconds = time.process_time() - start
            onnxruntime.InferenceSession(Path(folder, "model.onnx"))
        except Exception:
            return None
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archives", nargs="*", type=Path, default=[EXAMPLE], help="files that torch.export.save wrote")
    archives = parser.parse_args().archives
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    onnxruntime.set_default_logger_severity(4)
    torch.set_num_threads(1)
    # The first call of each imports modules and fills caches.
    for convert in CONVERTERS.values():
        seconds_to_convert(convert, torch.export.export(torch.nn.Linear(2, 2), (torch.ones(2),)))

    rows = []
    for archive in archives:
        try:
            program = torch.export.load(archive)
        except RuntimeError:
            print(f"{archive.stem:45}left out, since PyTorch cannot load it")
            continue
        rows.append({who: seconds_to_convert(convert, program) for who, convert in CONVERTERS.items()})
        rows[-1][FROM_ARCHIVE] = seconds_to_convert(lambda file, to: primref.to_onnx(primref.load(file), to), archive)
        times = (f"{who} {'fails' if took is None else f'{took * 1e3:.1f} ms'}" for who, took in rows[-1].items())
        print(f"{archive.stem:45}{', '.join(times)}", flush=True)
    for who in (*CONVERTERS, FROM_ARCHIVE):
        print(f"{who} converts {sum(row[who] is not None for row in rows)} of {len(rows)}")
    for who in "primref", FROM_ARCHIVE:
        pairs = [(row[who], row["torch.onnx"]) for row in rows]
        if ratios := [theirs / ours for ours, theirs in pairs if ours and theirs]:
            mean = statistics.geometric_mean(ratios)
            print(f"{who} is {mean:.0f} times as fast (geometric mean), and at worst {min(ratios):.0f} times")


if __name__ == "__main__":
    main()
