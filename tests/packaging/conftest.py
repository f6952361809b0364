import sys

import pytest
from project import ROOT, environment_with, run


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    destination = tmp_path_factory.mktemp("install")
    run("meson", "install", "-C", ROOT / "build", "--destdir", destination, "--tags", "devel,runtime")
    return destination / "usr" / "local"


@pytest.fixture(scope="session")
def wheel_scripts(tmp_path_factory):
    """The `bin` folder of a new environment that has the wheel, and nothing else."""
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, ROOT / "tools" / "build_wheel.py", folder)
    return environment_with(next(folder.glob("*manylinux*.whl")), folder)
