from pathlib import Path

import primref.conform
import pytest
from planted_compilers import DropsActivation
from primref.conform.eager import Eager
from project import PLANTED

KNOWN = Path(__file__).with_name("pytorch_faults.json")


def test_the_reference_agrees_with_eager_pytorch(tmp_path, monkeypatch):
    # On newer processors oneDNN takes over bfloat16 convolutions, and can crash in 3-D.
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    # With several threads, PyTorch's own writes to one place race.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    report = primref.conform.assert_conforms(Eager, generate=50_000, known_failures=KNOWN, failures=tmp_path)
    assert all("transformers is not installed" in skip["reason"] for skip in report.data["skips"])
    assert report.data["known"] < 10


@pytest.mark.parametrize("lowering", [{}, {"target": "prims"}, {"target": "core-aten"}], ids=str)
def test_programs_agree_with_eager_pytorch(lowering, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert primref.conform.assert_conforms(Eager, programs=500, failures=tmp_path, **lowering).data["passed"] > 490


def test_a_failing_program_comes_with_pytorch_that_shows_what_is_expected(tmp_path):
    causes = primref.conform.run(DropsActivation, programs=200, failures=tmp_path).data["causes"]
    printed = []
    exec(causes[0]["pytorch"], {"print": printed.append})
    assert printed[0][0].flatten().tolist() == causes[0]["case"]["expect"]["outputs"][0]["data"]


def test_a_failure_comes_with_pytorch_that_shows_what_is_expected(tmp_path, monkeypatch):
    monkeypatch.setenv("FAULT", "ignored_strides")
    cause = primref.conform.run(PLANTED, generate=500, failures=tmp_path).data["causes"][0]
    printed = []
    exec(cause["pytorch"], {"print": printed.append})
    assert printed[0].flatten().tolist() == cause["case"]["expect"]["outputs"][0]["data"]


class NegatesConvolutions(Eager):
    def call(self, op, args, kwargs):
        return 1 - super().call(op, args, kwargs)


def test_that_pytorch_spells_out_a_default_that_stands_for_a_list(tmp_path):
    causes = primref.conform.run(NegatesConvolutions, generate=100, op=["conv2d"], failures=tmp_path).data["causes"]
    assert any("conv2d.padding" in cause["pytorch"] for cause in causes)
    for cause in causes:
        exec(cause["pytorch"], {"print": lambda result: None})
