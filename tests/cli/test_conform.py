import ast
import json
import os
import subprocess
import sys
import xml.etree.ElementTree as ET

import pytest
from project import EXAMPLE, PLANTED, ROOT, primref_command

BACKENDS = ROOT / "examples" / "backends"


@pytest.fixture
def conform(tmp_path):
    """Runs the command in a folder of its own, and returns its output and its JSON report."""

    def run(*args, backend=PLANTED, fault="", status=1):
        options = {"status": status, "cwd": tmp_path, "env": os.environ | {"FAULT": fault}}
        result = primref_command("conform", *args, "--backend", backend, "--json", "report.json", **options)
        if status == 2:
            return result.stderr
        return result.stdout, json.loads((tmp_path / "report.json").read_text())

    return run


def test_a_backend_that_sums_in_another_order_passes(conform):
    assert conform("--generate", 3000, status=0)[1]["passed"] > 2000
    assert conform(status=0)[1]["passed"] > 10
    assert conform("--generate", 1000, "--no-bounds")[1]["causes"][0]["title"].startswith("index_add: values")


@pytest.mark.parametrize(
    ("fault", "title", "elements"),
    [
        ("lost_duplicate", "index_add: values", 8),
        ("int32_as_int64", "index_select: support (int32 index)", 8),
        ("negative_not_wrapped", "index: values (negative index)", 8),
        ("negative_wrapped", "index_select: refusals (negative index)", 8),
        ("separated_indices", "index: values", 8),
        ("ignored_strides", "index_select: values (strided)", 8),
        ("ignored_alpha", "index_add: values (alpha)", 8),
        ("overrun", "index_select: guards", 8),
        ("changed_input", "index_add: inputs", 8),
        ("dropped_tail", "index_select: values (long)", 9 + 1),
        ("crash", "index_select: crash", 8),
        ("hang", "index_select: hang", 8),
        ("print", "index_select: output", 8),
        ("skip", "index_select: support", 8),
        ("unrepeatable", "index_add: repeatability", 8),
    ],
)
def test_a_planted_fault_is_found_shrunk_and_replayed(conform, tmp_path, fault, title, elements):
    count = ["--generate", 20, "--timeout", 0.5] if fault == "hang" else ["--generate", 2000]
    text, report = conform(*count, fault=fault)
    assert report["passed"] > 0
    assert text.splitlines()[-1] == "{passed} passed, {failed} failed, {skipped} skipped".format(**report)
    # One cause for each op that has the fault, whatever the number of failures.
    (cause,) = [cause for cause in report["causes"] if cause["title"].split(" (")[0] == title.split(" (")[0]]
    assert cause["title"] == title
    assert cause["elements"] <= elements
    assert json.loads((tmp_path / cause["file"]).read_text())["cases"][0]["replay"] == cause["replay"]
    for planted, status in [(fault, 1), ("", 0)]:
        environment = os.environ | {"FAULT": planted, "PATH": f"{ROOT / 'build'}:{os.environ['PATH']}"}
        replay = subprocess.run(cause["replay"], shell=True, cwd=tmp_path, env=environment, capture_output=True)
        assert replay.returncode == status


def test_a_crash_is_reported_with_its_cause(conform):
    message = conform("--generate", 100, fault="crash")[1]["causes"][0]["message"]
    assert "signal 6" in message and "about to fall over" in message


def test_a_check_can_be_switched_off(conform):
    conform("--generate", 1000, "--no-check", "refusals", fault="negative_wrapped", status=0)
    conform("--generate", 1000, "--no-check", "output", fault="print", status=0)
    assert "did you mean 'strides'" in conform("--no-check", "strids", status=2)


def test_a_lowered_fault_is_traced_to_its_call(conform):
    report = conform("--generate", 500, "--target", "prims", "--op", "take,getitem", fault="negative_not_wrapped")[1]
    assert {failure["family"] for failure in report["failures"]} == {"take", "getitem"}
    assert [cause["title"] for cause in report["causes"]] == ["index: values (negative index)"]
    assert conform("--generate", 2000, "--target", "prims", "--op", "gather,embedding", status=0)[1]["passed"] > 1000


def test_generated_cases_are_selected_sharded_and_saved(conform, tmp_path):
    def cases(*args):
        conform("--generate", 60, "--save", "cases.json", *args, backend="cpu", status=0)
        return json.loads((tmp_path / "cases.json").read_text())["cases"]

    assert cases("--seed", 5) == cases("--seed", 5) != cases("--seed", 6)
    assert [cases("--shard", f"{i}/3") for i in (1, 2, 3)] == [cases()[i::3] for i in range(3)]
    chosen = cases("--op", "index_add", "--dtype", "bfloat16")
    assert {case["op"].split(".")[1] for case in chosen} == {"index_add", "index_add_"}
    assert {case["args"][0]["dtype"] for case in chosen} == {"bfloat16"}
    assert conform("cases.json", backend="reference", status=0)[1]["passed"] == 60


def test_known_failures_leave_only_news(conform, tmp_path):
    failed = conform("--generate", 300, "--save-known-failures", "known.json", fault="ignored_alpha")[1]["failed"]
    listed = ["--generate", 300, "--known-failures", "known.json"]
    assert conform(*listed, fault="ignored_alpha", status=0)[1]["known"] == failed
    assert conform(*listed, fault="overrun")[1]["failed"] > 0
    assert conform(*listed, status=0)[0].count("now passes") == failed
    known = {"format": "primref.known_failures", "version": 1, "failures": [{"op": "index_add", "check": "values"}]}
    (tmp_path / "known.json").write_text(json.dumps(known))
    assert conform(*listed, fault="ignored_alpha", status=0)[1]["mended"] == []
    assert conform(*listed, fault="changed_input")[1]["failed"] > 0


def test_junit_keeps_names_as_text(conform, tmp_path):
    conform("--generate", 50, "--op", "index_add", "--save", "cases.json", fault="lost_duplicate")
    cases = json.loads((tmp_path / "cases.json").read_text())
    for case in cases["cases"]:
        case["name"] = '<b a="&">\x01é\uffff'
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    report = conform("cases.json", "--junit", "junit.xml", fault="lost_duplicate")[1]
    suite = ET.parse(tmp_path / "junit.xml").getroot()
    assert {case.get("name") for case in suite.iter("testcase")} == {'<b a="&">\ufffdé\ufffd'}
    assert len(list(suite.iter("failure"))) == int(suite.get("failures")) == report["failed"]


@pytest.mark.parametrize("keyword", ["from", "a=print(1), b", "'\"\n"])
def test_a_script_keeps_a_keyword_as_text(conform, tmp_path, keyword):
    x = {"dtype": "float32", "shape": [1], "data": [1]}
    case = {"name": "odd", "op": "aten.neg.default", "args": [x], "kwargs": {keyword: x}, "expect": {"outputs": [x]}}
    (tmp_path / "cases.json").write_text(json.dumps({"format": "primref.cases", "version": 1, "cases": [case]}))
    (cause,) = conform("cases.json", backend="cpu")[1]["causes"]
    (call,) = ast.parse(cause["pytorch"]).body[-1].value.args
    (given,) = call.keywords
    assert [key.value for key in given.value.keys] == [keyword]


def test_the_examples_conform(conform, tmp_path):
    include = ROOT / "conform" / "include"
    flags = ["-std=c99", "-Wall", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, "-I", include, BACKENDS / "rows.c", "-o", tmp_path / "librows.so"], check=True)
    assert conform("--generate", 3000, backend="./librows.so", status=0)[1]["passed"] > 2000
    assert (
        conform("--generate", 300, backend=f"run:{sys.executable} {BACKENDS / 'take.py'}", status=0)[1]["passed"] == 300
    )


@pytest.mark.parametrize(
    ("mishap", "check", "words"),
    [
        ("print('hello')", "output", "hello"),
        ("print('{hello', end='')", "output", "hello"),
        ("1 / 0", "crash", "ZeroDivisionError"),
        ("import time; time.sleep(60)", "hang", "no answer"),
        ("return {'outputs': [3]}", "output", "cannot be read"),
        ("return {'unsupported': 'not today'}", "support", "not today"),
    ],
)
def test_a_mishap_in_a_program_costs_its_case(conform, tmp_path, mishap, check, words):
    source = (
        (BACKENDS / "take.py")
        .read_text()
        .replace("    if not all(", f"    if len(index['data']) == 3:\n        {mishap}\n    if not all(")
    )
    (tmp_path / "it's.py").write_text(source)
    backend = f'run:{sys.executable} "it\'s.py"'
    report = conform("--generate", 12, "--shrink", 0, "--timeout", 2, backend=backend)[1]
    assert report["passed"] > 8
    assert {finding["check"] for failure in report["failures"] for finding in failure["findings"]} == {check}
    assert words in report["causes"][0]["message"]


def test_a_backend_that_cannot_start_is_bad_input(conform):
    assert "cannot load" in conform(backend="./missing.so", status=2)
    assert "version 2 of the C interface" in conform(fault="newer_abi", status=2)
    assert "status 3" in conform(backend="run:exit 3", status=2)
    assert "did you mean 'aten.take'" in conform(backend="""run:echo '{"name": "x", "ops": ["aten.tak"]}'""", status=2)
    assert "No module named 'absent'" in conform("--python", sys.executable, backend="python:absent:Backend", status=2)
    assert "cannot write" in conform("--html", "nowhere/report.html", status=2)


def test_diff_names_the_first_wrong_node_and_saves_its_call(tmp_path):
    lowered = tmp_path / "lowered.json"
    primref_command("decompose", f"{EXAMPLE}.pt2", "--functional", "--keep", "index_add", "-o", lowered)

    def diff(backend, fault, status):
        arguments = ["diff", lowered, "--inputs", f"{EXAMPLE}.inputs.safetensors", "--backend", backend]
        return primref_command(*arguments, status=status, cwd=tmp_path, env=os.environ | {"FAULT": fault}).stdout

    assert "agrees with the reference" in diff("cpu", "", 0)
    assert "agrees with the reference" in diff(PLANTED, "", 0)
    text = diff(PLANTED, "lost_duplicate", 1)
    assert "aten.index_add.default" in text and ".py:" in text
    saved = ["conform", "primref-diff.json", "--backend", PLANTED, "--shrink", 0]
    primref_command(*saved, status=1, cwd=tmp_path, env=os.environ | {"FAULT": "lost_duplicate"})
    primref_command(*saved, cwd=tmp_path)
