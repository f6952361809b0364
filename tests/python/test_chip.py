"""The worked example of a backend for the accelerator target."""

import runpy

import numpy as np
import primref
import primref.conform
import pytest
from project import EXAMPLE, ROOT

CHIP = ROOT / "examples" / "backends" / "chip.py"


def test_the_chip_conforms_on_the_indexing_family(tmp_path):
    ops = ["index", "index_put", "index_select", "index_add", "gather", "scatter", "take", "embedding"]
    options = {"target": CHIP.with_suffix(".json"), "generate": 1000, "op": ops, "failures": tmp_path}
    assert primref.conform.assert_conforms(f"python:{CHIP}:Chip", **options).data["passed"] > 500


def test_the_chip_runs_a_model_and_reports_a_bad_index():
    run_model = runpy.run_path(CHIP)["run_model"]
    inputs = {
        name: np.array(np.from_dlpack(x)) for name, x in primref.load_tensors(f"{EXAMPLE}.inputs.safetensors").items()
    }
    outputs = run_model(f"{EXAMPLE}.pt2", inputs)
    for name, expected in primref.load_tensors(f"{EXAMPLE}.outputs.safetensors").items():
        np.testing.assert_allclose(outputs[name], np.from_dlpack(expected), rtol=1e-4, atol=1e-5)
    next(x for x in inputs.values() if x.dtype == np.int32).flat[0] = -1
    with pytest.raises(IndexError):
        run_model(f"{EXAMPLE}.pt2", inputs)
