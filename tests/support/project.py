"""Where things are, and how tests call the command."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
EXAMPLE = ROOT / "examples" / "gin_int32"
# Each has a release's `examples/` and the code of its `manual/`, unchanged.
RELEASES = [ROOT / "tests" / "released" / commit for commit in ("60f96c4", "50e2ada")]
PLANTED = ROOT / "build" / "tests" / "libplanted.so"
TARGETS = sorted((ROOT / "targets").glob("*.json"))

# The larger case set and the models are not part of the repository.
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="there is no ../shared")


def run(*command, cwd=None, **variables):
    result = subprocess.run(
        list(map(str, command)), cwd=cwd, env=os.environ | variables, capture_output=True, text=True
    )
    assert result.returncode == 0, (result.stdout + result.stderr)[-4000:]
    return result.stdout


def environment_with(requirement, folder):
    """Installs it into a new virtual environment, and returns that one's `bin` folder."""
    run(sys.executable, "-m", "venv", folder / "venv")
    run(folder / "venv" / "bin" / "pip", "install", requirement, cwd=folder)
    return folder / "venv" / "bin"


def primref_command(*args, status=0, **options):
    result = subprocess.run([ROOT / "build" / "primref", *map(str, args)], capture_output=True, text=True, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def with_inputs_and_outputs(model):
    return ["--inputs", f"{model}.inputs.safetensors", "--expect", f"{model}.outputs.safetensors"]
