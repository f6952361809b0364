"""The releases' examples still work, unchanged, with today's install. test_installs.py builds those in C++."""

import sys

import pytest
from project import EXAMPLE, RELEASES, run

# The second release changed only the chip.
RELEASED = RELEASES[0] / "examples"
BACKENDS = RELEASED / "backends"


@pytest.fixture(scope="module")
def scripts(wheel_scripts):
    run(wheel_scripts / "pip", "install", "numpy", "pytest")
    return wheel_scripts


def conform(scripts, backend, *options):
    summary = run(scripts / "primref", "conform", "--backend", backend, "--generate", 300, *options).splitlines()[-1]
    assert " 0 failed" in summary and int(summary.split()[0]) > 200


def test_the_backend_in_c(prefix, scripts, tmp_path):
    run("cc", "-shared", "-fPIC", "-I", prefix / "include", BACKENDS / "rows.c", "-o", tmp_path / "librows.so")
    conform(scripts, tmp_path / "librows.so")


def test_the_backend_in_json_lines(scripts):
    conform(scripts, f"run:{sys.executable} {BACKENDS / 'take.py'}")


def test_the_backend_in_numpy(scripts):
    assert " passed" in run(scripts / "pytest", "-q", "-p", "no:cacheprovider", BACKENDS / "test_numpy_backend.py")


def test_the_chip(scripts):
    conform(scripts, f"python:{BACKENDS / 'chip.py'}:Chip", "--target", BACKENDS / "chip.json", "--op", "index_select")
    model = RELEASED / EXAMPLE.name
    assert run(scripts / "python", BACKENDS / "chip.py", f"{model}.pt2", f"{model}.inputs.safetensors")


def test_the_second_chip(scripts):
    chip = RELEASES[1] / "examples" / "backends" / "chip.py"
    conform(scripts, f"python:{chip}:Chip", "--op", "index_put,softmax,sort")
    assert run(scripts / "python", chip, f"{EXAMPLE}.pt2", f"{EXAMPLE}.inputs.safetensors")


def test_the_custom_rule(scripts):
    assert "where.self(" in run(scripts / "python", RELEASED / "custom_rule.py", cwd=RELEASED.parent)
