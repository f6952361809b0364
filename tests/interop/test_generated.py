from pathlib import Path

import primref.conform
from primref.conform.eager import Eager
from project import PLANTED

KNOWN = Path(__file__).with_name("pytorch_faults.json")


def test_the_reference_agrees_with_eager_pytorch(tmp_path, monkeypatch):
    # With several threads, PyTorch's own writes to one place race.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    report = primref.conform.assert_conforms(Eager, generate=20_000, known_failures=KNOWN, failures=tmp_path)
    assert report.data["skipped"] == 0 and report.data["known"] < 5


def test_a_failure_comes_with_pytorch_that_shows_what_is_expected(tmp_path, monkeypatch):
    monkeypatch.setenv("FAULT", "ignored_strides")
    cause = primref.conform.run(PLANTED, generate=500, failures=tmp_path).data["causes"][0]
    printed = []
    exec(cause["pytorch"], {"print": printed.append})
    assert printed[0].flatten().tolist() == cause["case"]["expect"]["outputs"][0]["data"]
