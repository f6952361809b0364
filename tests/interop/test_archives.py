"""Rewriting an archive loses nothing."""

import json
import zipfile

import primref
import pytest
import torch
from exports import export
from project import primref_command
from torch import nn
from torch.export.pt2_archive._package import load_pt2, package_pt2


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        return self.a(x) * self.b(x)


def test_other_programs_extra_files_and_sample_inputs_survive(tmp_path):
    x, path = torch.randn(2, 4), str(tmp_path / "both.pt2")
    model = Gate()
    programs = {"encode": export(model, x), "decode": export(model.a, x)}
    package_pt2(path, exported_programs=programs, extra_files={"vocab.txt": "abc"})
    assert "choose one of" in primref_command("check", path, status=2).stderr
    assert len(primref.load(path, program="decode").nodes) == 1
    expected = {name: program.module()(x) for name, program in load_pt2(path).exported_programs.items()}
    for name in programs:
        primref_command("decompose", path, "--program", name, "-o", path)
        after = load_pt2(path)
        assert after.extra_files == {"vocab.txt": "abc"}
        assert "linear" not in {
            getattr(node.target, "_opname", "") for node in after.exported_programs[name].graph.nodes
        }
        for other, program in after.exported_programs.items():
            torch.testing.assert_close(program.example_inputs[0], (x,))
            torch.testing.assert_close(program.module()(x), expected[other])


def test_weights_without_data_stay_distinct_and_empty(tmp_path):
    with torch.device("meta"):
        torch.export.save(export(Gate(), torch.ones(2, 4)), tmp_path / "in.pt2")
    primref_command("decompose", tmp_path / "in.pt2", "-o", tmp_path / "out.pt2")
    lowered = primref.load(tmp_path / "out.pt2")
    assert [node.op for node in lowered.nodes].count("aten.mm.default") == 2
    assert not [one for one in json.loads(lowered.to_json())["inputs"] if "storage" in one]
    with zipfile.ZipFile(tmp_path / "out.pt2") as archive:
        assert [member.file_size for member in archive.infolist() if "/weight_" in member.filename] == [0] * 4
    assert torch.export.load(tmp_path / "out.pt2").state_dict["b.weight"].shape == (4, 4)


@pytest.mark.parametrize(
    "argument",
    [
        {"as_int_lists": [[1], [], [2, 3]]},
        {"as_float_lists": [[0.5], [1.5]]},
        {"as_nested_tensors": [[{"name": "inputs_0"}], []]},
        {"as_string_to_argument": {"x": {"as_tensor": {"name": "inputs_0"}}, "n": {"as_ints": [1]}}},
        {"as_strings": ["a", "b"]},
        {"as_complex": {"real": 1.0, "imag": -2.0}},
        {"as_scalar_type": 9},
        {"as_scalar_type": 33},
    ],
    ids=lambda argument: next(iter(argument)),
)
def test_each_form_of_argument_passes_through(argument, tmp_path):
    def program_in(archive):
        return next(name for name in archive.namelist() if name.endswith("models/model.json"))

    torch.export.save(export(torch.sin, torch.ones(2)), tmp_path / "plain.pt2")
    with zipfile.ZipFile(tmp_path / "plain.pt2") as plain, zipfile.ZipFile(tmp_path / "in.pt2", "w") as changed:
        program = json.loads(plain.read(program_in(plain)))
        (node,) = program["graph_module"]["graph"]["nodes"]
        node["target"] = "torch.ops.mylib.swirl.default"
        node["inputs"].append({"name": "extra", "arg": argument, "kind": 1})
        for name in plain.namelist():
            changed.writestr(name, json.dumps(program) if name == program_in(plain) else plain.read(name))
    primref_command("decompose", tmp_path / "in.pt2", "-o", tmp_path / "between.json")
    primref_command("decompose", tmp_path / "between.json", "-o", tmp_path / "out.pt2")
    with zipfile.ZipFile(tmp_path / "out.pt2") as written:
        (node,) = json.loads(written.read(program_in(written)))["graph_module"]["graph"]["nodes"]
    assert node["inputs"][-1]["arg"] == argument
