"""The GPU runner's scripts, from a packed bundle, on the CPU at tiny sizes."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from project import ROOT, run


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    run(ROOT / "tools" / "gpu_bundle.sh", folder, GPU_PYTHON=sys.executable)
    run(sys.executable, folder / "run.py", "--unpack")
    return folder


def report_of(bundle, *steps, status):
    """For each step, "ok" or "FAILED" and its output."""
    command = [sys.executable, bundle / "run.py", "--device", "cpu", "--tiny", *steps]
    done = subprocess.run(command, capture_output=True, text=True, cwd=bundle)
    assert done.returncode == status, done.stdout + done.stderr
    sections = re.findall(r"^## (.*?): (\w+), \d+ s\n\n```\n(.*?)```", (bundle / "report.md").read_text(), re.M | re.S)
    return {name: (verdict, output) for name, verdict, output in sections}


def test_each_step_gives_results(bundle):
    report = report_of(bundle, status=0)
    assert {verdict for verdict, _ in report.values()} == {"ok"}
    for name in ("goldens", "lowered"):
        assert int(re.search(r"(\d+) passed", report[name][1])[1]) > 100
    for name, rows in [("workloads", 20), ("modes", 20)]:
        assert len(re.findall(r"^.{34} +\d+\.\d{3} +\d+\.\d{3}", report[name][1], re.M)) == rows
    # No function of a script is left out of the steps.
    output = "".join(output for _, output in report.values())
    for script in ("checks.py", "programs.py", "timings.py"):
        for name in re.search(r"    run_named\((.*)\)", (bundle / script).read_text())[1].split(", "):
            assert re.search(rf"^{name}: [1-9]", output, re.M), name


def with_cases(bundle, folder, *cases):
    """A copy of the bundle that has only these cases. It has what the other has unpacked."""
    shutil.copytree(bundle, folder, ignore=shutil.ignore_patterns("cases", "*.gz"), dirs_exist_ok=True)
    # A tiny run takes one case in twenty.
    content = {"format": "primref.cases", "version": 1, "cases": [x for x in cases for _ in range(20)]}
    (folder / "unpacked/cases").mkdir(exist_ok=True)
    (folder / "unpacked/cases/planted.json").write_text(json.dumps(content))


def negation(of, gives, op="aten.neg.default"):
    x, y = ({"dtype": "int32", "shape": [1], "data": [value]} for value in (of, gives))
    return {"name": "planted", "op": op, "args": [x], "expect": {"outputs": [y]}}


def test_a_skip_or_a_wrong_or_missing_result_fails(bundle, tmp_path):
    with_cases(bundle, tmp_path, negation(2, -2), negation(2, -2, op="aten.no_such_kernel.default"))
    (tmp_path / "checks.py").write_text("")
    with (tmp_path / "unpacked/bench/workloads.py").open("a") as workloads:
        workloads.write("import primref\nprimref.ops.aten.index_select.default = lambda x, dim, at: x[at] + 1\n")
    report = report_of(tmp_path, "goldens", "behaviour", "workloads", status=1)
    assert report["goldens"][0] == "FAILED" and "1 passed, 0 failed, 1 skipped" in report["goldens"][1]
    assert report["behaviour"][0] == "FAILED" and "checked or measured nothing" in report["behaviour"][1]
    assert report["workloads"][0] == "FAILED" and "differs from PyTorch" in report["workloads"][1]

    with_cases(bundle, tmp_path, negation(2, -2), negation(2, 2))
    assert report_of(tmp_path, "goldens", status=1)["goldens"][0] == "FAILED"


def test_a_step_that_hangs_is_stopped_and_keeps_its_output(bundle, tmp_path):
    with_cases(bundle, tmp_path)
    (tmp_path / "checks.py").write_text("import time\nprint('so far')\ntime.sleep(100)")
    report = report_of(tmp_path, "--seconds", "2", "behaviour", "modes", status=1)
    assert report["behaviour"][0] == "FAILED" and "so far\n\nThe step was stopped" in report["behaviour"][1]
    assert report["modes"] == ("FAILED", "No time was left for this step.\n")
