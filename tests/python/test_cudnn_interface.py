"""The CUDA backend declares the part of cuDNN's interface that it uses. This holds it to cuDNN's own header."""

import pathlib
import re
import sysconfig

import pytest

DECLARED = pathlib.Path(__file__).parents[2] / "kernels/cuda/gpu/nvidia/cudnn_interface.h"
FOLDERS = [f"{sysconfig.get_path('purelib')}/nvidia/cudnn/include", "/usr/local/cuda/include", "/usr/include"]
HEADERS = [header for folder in FOLDERS for header in pathlib.Path(folder).glob("cudnn_graph.h")]


def constants(header):
    return dict(re.findall(r"(CUDNN_\w+)(?: CUDNN_DEPRECATED_ENUM)?\s*= (\d+)", header.read_text()))


@pytest.mark.skipif(not HEADERS, reason="cuDNN's headers are not installed")
def test_each_constant_has_cudnns_value():
    declared = constants(DECLARED)
    assert len(declared) > 100
    for header in HEADERS:
        assert declared == {name: constants(header).get(name) for name in declared}
