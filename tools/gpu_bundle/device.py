"""What the runner's scripts share: their command line, the device that it names, and how they state a result."""

import argparse
import contextlib
import sys
import traceback
from collections.abc import Callable, Iterator

import primref
import torch

cli = argparse.ArgumentParser()
cli.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
cli.add_argument("--tiny", action="store_true")
cli.add_argument("names", nargs="+", help="the functions to run")
options = cli.parse_args()

DEVICE: str = options.device
IS_GPU = DEVICE == "cuda"
IS_TINY: bool = options.tiny
# A count, and what it counts.
Tally = tuple[int, str]


def sized(count: int) -> int:
    return min(count, max(20, count // 2000)) if IS_TINY else count


@contextlib.contextmanager
def setting(name: str, value: bool = True) -> Iterator[None]:
    """One of the CUDA backend's settings, for a while. The CPU has none."""
    configure: Callable[..., None] = primref.cuda.configure if IS_GPU else lambda **_: None
    configure(**{name: value})
    try:
        yield
    finally:
        configure(**{name: False})


def error_of(work: Callable[[], object]) -> str:
    try:
        work()
    except (IndexError, RuntimeError) as error:
        return str(error)
    return "no error"


def run_named(*functions: Callable[[], Tally]) -> None:
    """`run.py` looks for a count above 0 after each name. After a function that fails, the others still run."""
    by_name = {function.__name__: function for function in functions}
    machine = torch.cuda.get_device_name() if IS_GPU else "the CPU, which says nothing about a GPU"
    print(f"On {machine}, with PyTorch {torch.__version__} and primref {primref.__version__}")
    torch.manual_seed(0)
    has_failed = False
    for name in options.names:
        try:
            count, what = by_name[name]()
            print(f"{name}: {count} {what}", flush=True)
        except Exception:
            traceback.print_exc(limit=-4)
            has_failed = True
    sys.exit(has_failed)
