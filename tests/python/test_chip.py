"""The worked example of a backend for the explicit form."""

import re
import runpy

import numpy as np
import primref
import primref.conform
import pytest
from project import EXAMPLE, ROOT

CHIP = ROOT / "examples" / "backends" / "chip.py"


def test_the_chip_has_a_kernel_for_each_explicit_prim():
    specified = (ROOT / "docs" / "ops.md").read_text().partition("## The explicit prims")[2]
    assert {*runpy.run_path(CHIP)["KERNELS"]} == {
        *re.findall(r"^\| `(?!higher_order)([\w.]+)\(", specified, re.MULTILINE)
    }


def test_the_chip_conforms_on_calls_and_programs(tmp_path):
    report = primref.conform.assert_conforms(f"python:{CHIP}:Chip", generate=2000, programs=100, failures=tmp_path)
    assert report.data["passed"] > 1700


def test_the_chip_runs_a_model_and_reports_a_bad_index():
    run_model = runpy.run_path(CHIP)["run_model"]
    inputs = {
        name: np.array(np.from_dlpack(x)) for name, x in primref.load_tensors(f"{EXAMPLE}.inputs.safetensors").items()
    }
    outputs = run_model(f"{EXAMPLE}.pt2", inputs)
    for name, expected in primref.load_tensors(f"{EXAMPLE}.outputs.safetensors").items():
        np.testing.assert_allclose(outputs[name], np.from_dlpack(expected), rtol=1e-4, atol=1e-5)
    next(x for x in inputs.values() if x.dtype == np.int32).flat[0] = -1
    with pytest.raises(ValueError, match="must lie in"):
        run_model(f"{EXAMPLE}.pt2", inputs)
