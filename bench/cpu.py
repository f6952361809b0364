"""Times indexing workloads on the CPU in primref, directly and lowered to prims, and in its peers.

Every contender's result is compared with eager PyTorch's before it is timed. The contenders take turns in one process.
"""

import argparse
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType

import primref
import torch
from cpu_contenders import CONTENDERS, Workload
from cpu_report import EAGER, Row, draw_chart, print_header, print_row, print_summary
from cpu_timing import median_seconds

ROOT = Path(__file__).resolve().parent.parent
COPIED_BYTES = 256 << 20


def parse_options() -> argparse.Namespace:
    cli = argparse.ArgumentParser(description=__doc__)
    default = ROOT / "bench" / "workloads.py"
    cli.add_argument("workloads", nargs="?", type=Path, default=default, help="a Python file that defines WORKLOADS")
    cli.add_argument("--threads", type=int, default=torch.get_num_threads())
    cli.add_argument("--only", default="", metavar="TEXT", help="the rows whose name contains this")
    cli.add_argument("--skip", nargs="+", default=[], choices=list(CONTENDERS)[2:], help="contenders to leave out")
    cli.add_argument(
        "--chart", type=Path, default=ROOT / "docs" / "cpu_benchmark.svg", help="drawn unless --only is given"
    )
    return cli.parse_args()


def load_workloads(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location("workloads", path)
    if not path.is_file() or spec is None or spec.loader is None:
        sys.exit(
            f"There is no file of workloads at {path}. Name one as the first argument: a Python file whose WORKLOADS "
            'maps each name to a function that returns an op and its arguments, like ("index_select.default", x, 0, i).'
        )
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def use_threads(count: int) -> None:
    torch.set_num_threads(count)
    primref.set_num_threads(count)
    # JAX has no such setting, but sizes its pool by the cores that the process may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


def copy_bandwidth() -> float:
    """Bytes read and written in a second, by the faster of PyTorch's copy and primref's."""
    source, target = torch.ones(COPIED_BYTES // 4), torch.ones(COPIED_BYTES // 4)
    calls = {EAGER: lambda: target.copy_(source), "primref": lambda: primref.ops.aten.copy_.default(target, source)}
    return 2 * COPIED_BYTES / min(median_seconds(calls).values())


def measure(name: str, workload: Workload, contenders: list[str]) -> Row:
    expected = CONTENDERS[EAGER](workload.with_own_table())
    assert expected is not None
    want = expected()
    # Some peers round a 16-bit sum after every term.
    limit = (2e-2 if want.element_size() == 2 else 1e-4) * want.double().norm()
    calls = {}
    for contender in contenders:
        call = CONTENDERS[contender](workload.with_own_table())
        if call is None:
            continue
        got = torch.from_dlpack(call()).double()
        if got.shape != want.shape or not (got - want.double()).norm() <= limit:
            sys.exit(f"{name}: the result of {contender} differs from that of eager PyTorch")
        calls[contender] = call
    return Row(name, median_seconds(calls), workload.least_traffic(want))


def main() -> None:
    options = parse_options()
    workloads = load_workloads(options.workloads).WORKLOADS
    names = [name for name in workloads if options.only in name]
    if not names:
        sys.exit(f"No workload has {options.only!r} in its name.")
    use_threads(options.threads)
    contenders = [name for name in CONTENDERS if name not in options.skip]
    bandwidth = copy_bandwidth()
    print_header(contenders)
    rows = []
    for name in names:
        op, *args = workloads[name]()
        rows.append(measure(name, Workload(op, args), contenders))
        print_row(rows[-1], contenders, bandwidth)
    print_summary(rows, contenders, bandwidth, options.threads)
    if not options.only:
        draw_chart(rows, options.threads, options.chart)


if __name__ == "__main__":
    main()
