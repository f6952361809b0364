"""What the command does for ONNX without a runtime. tests/interop runs the models."""

import json

import pytest
from project import EXAMPLE, ROOT, primref_command

MODEL = f"{EXAMPLE}.pt2"


def test_the_extension_the_name_and_the_file_choose_one_profile(tmp_path):
    choices = [], ["--to", "onnx"], ["--to", ROOT / "targets" / "onnx" / "runtime.json"], ["--to", "onnx-plain"]
    models = []
    for choice in choices:
        primref_command("decompose", MODEL, *choice, "-o", tmp_path / "model.onnx")
        models.append((tmp_path / "model.onnx").read_bytes())
    assert models[0] == models[1] == models[2] != models[3]


def test_names_and_external_data(tmp_path):
    graph = {
        "format": "primref.graph",
        "version": 1,
        "inputs": [{"name": "x", "dtype": "float32", "shape": ["n"]}],
        "nodes": [{"op": "aten.relu.default", "args": [{"ref": "x"}], "outputs": [{"name": "y"}]}],
        "outputs": ["y"],
    }
    (tmp_path / "graph.json").write_text(json.dumps(graph))
    names = "--input-names", "pixels", "--output-names", "scores", "--dim-names", "pixels:0=batch"
    primref_command("decompose", tmp_path / "graph.json", *names, "--external-data", "-o", tmp_path / "model.onnx")
    assert all(name in (tmp_path / "model.onnx").read_bytes() for name in (b"pixels", b"scores", b"batch"))
    assert (tmp_path / "model.onnx.data").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--opset", 24, "-o", "model.onnx"], "must be from 18 to 23"),
        (["--dim-names", "x=batch", "-o", "model.onnx"], "INPUT:DIM=NAME"),
        (["--to", "core-aten", "-o", "model.onnx"], "ONNX is written for 'onnx'"),
        (["--input-names", "a", "--output-names", "a", "-o", "model.onnx"], "a name of its own"),
        (["--format", "onnx"], "needs a file"),
        (["--opset", 18, "-o", "model.json"], "--opset is for ONNX"),
        (["--donate", "-o", "model.onnx"], "--donate is for StableHLO"),
    ],
)
def test_bad_usage_writes_nothing(arguments, message, tmp_path):
    assert message in primref_command("decompose", MODEL, *arguments, status=2, cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == []
