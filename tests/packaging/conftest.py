import pytest
from project import ROOT, run


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    destination = tmp_path_factory.mktemp("install")
    run("meson", "install", "-C", ROOT / "build", "--destdir", destination, "--tags", "devel,runtime")
    return destination / "usr" / "local"
