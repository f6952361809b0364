"""Saved exports. NAME.pt2 is the program, and NAME.answer holds its inputs and what eager PyTorch makes of them."""

import os
import pickle
import resource
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch

T = TypeVar("T")


def save(path: Path, program: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
    program.example_inputs = None
    torch.export.save(program, f"{path}.pt2")
    torch.save((inputs, outputs), f"{path}.answer")


def isolated(work: Callable[[], T], seconds: int) -> T | None:
    """The result from a child process, or None if that crashes or takes too long."""
    source, sink = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # A failed export prints its whole graph.
            resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
            with os.fdopen(sink, "wb") as pipe:
                pickle.dump(work(), pipe)
        finally:
            os._exit(0)
    os.close(sink)
    with os.fdopen(source, "rb") as pipe:
        message = pipe.read()
    os.waitpid(child, 0)
    return pickle.loads(message) if message else None
