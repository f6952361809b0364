"""The process that `primref conform --backend python:MODULE:OBJECT[:ARGUMENT]` starts."""

import faulthandler
import functools
import importlib
import importlib.util
import json
import os
import pickle
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from .. import _core
from . import STATE_VARIABLE

DECLARED = (
    "name",
    "ops",
    "dtypes",
    "index_dtypes",
    "strided",
    "without_checks",
    "bounds",
    "flushes_subnormals",
    "timeout",
    "target",
)


def load_module(name: str) -> ModuleType:
    if not name.endswith(".py"):
        return importlib.import_module(name)
    sys.path.insert(0, str(Path(name).parent))
    spec = importlib.util.spec_from_file_location(Path(name).stem, name)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load_backend(spec: str) -> Any:
    if ":" not in spec:
        sys.exit(f"a backend in Python is python:MODULE:OBJECT or python:FILE.py:OBJECT, not python:{spec}")
    module, name, *arguments = spec.split(":", 2)
    backend: Any = functools.reduce(getattr, name.split("."), load_module(module))
    if state := os.environ.pop(STATE_VARIABLE, None):
        backend = object.__new__(backend)
        vars(backend).update(pickle.loads(Path(state).read_bytes()))
    elif isinstance(backend, type):
        backend = backend(*arguments)
    if not hasattr(backend, "run") and not hasattr(backend, "compile"):
        sys.exit(f"{name} has neither a method `run` nor `compile`")
    return backend


def as_json(value: Any) -> Any:
    """Ops and dtypes may be another library's, and lists any collection."""
    if isinstance(value, _core.Op):
        return value.name
    if isinstance(value, set | frozenset | type({}.keys())):
        return list(value)
    return (value.__name__ if isinstance(value, type) else str(value)).removeprefix("torch.")


def main() -> None:
    faulthandler.enable()
    socket, spec = sys.argv[1:]
    backend = load_backend(spec)
    declared = {key: getattr(backend, key) for key in DECLARED if hasattr(backend, key)}
    try:
        _core.serve_cases(
            int(socket), backend, json.dumps({"name": type(backend).__name__} | declared, default=as_json)
        )
    except ValueError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
