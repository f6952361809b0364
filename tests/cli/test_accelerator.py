import json
import re

import pytest
from project import EXAMPLE, SHARED, needs_shared, with_inputs_and_outputs
from project import primref_command as primref

MODELS = SHARED / "models"
VIEWS = {"view", "permute", "expand", "slice", "select", "diagonal", "as_strided", "clone"}


def lower_check_and_run(model, folder, *options):
    lowered = folder / "lowered.json"
    primref("decompose", f"{model}.pt2", "--to", "accelerator", *options, "-o", lowered)
    assert "all fit" in primref("check", lowered, "--target", "accelerator").stdout
    for backend in ("reference", "cpu"):
        assert "matches" in primref("run", lowered, "--backend", backend, *with_inputs_and_outputs(model)).stdout
    return json.loads(lowered.read_text())


def input_shapes(model):
    data = model.with_suffix(".inputs.safetensors").read_bytes()
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    return ",".join(f"{name}={'x'.join(map(str, header[name]['shape']))}" for name in header if name != "__metadata__")


@pytest.mark.parametrize(
    "model",
    [EXAMPLE]
    + [
        pytest.param(MODELS / name, marks=needs_shared)
        for name in [
            "sage",
            "gin_int32",
            "dlrm",
            "bert",
            "gpt2",
            "resnet18",
            "llama_kv_cache",
            "llama",
            "gcn",
            "gat",
            "moe",
        ]
    ],
    ids=lambda model: f"{model.parent.name}-{model.name}",
)
def test_a_model_fits_and_matches(model, tmp_path):
    graph = lower_check_and_run(model, tmp_path, "--input-shape", input_shapes(model))
    families = {node["op"].split(".")[1] for node in graph["nodes"]}
    assert not families & (VIEWS | {"index", "index_put"})
    assert not [family for family in families if family.endswith("_")]
    tensors = graph["inputs"] + [output for node in graph["nodes"] for output in node.get("outputs", [])]
    # ATen fixes the dtype of these, and a cast follows each.
    positions = [node["outputs"][1] for node in graph["nodes"] if node["op"] == "aten.sort.default"]
    assert [t for t in tensors if t["dtype"] == "int64"] == positions
    assert not [t for t in tensors if {"strides", "alias_of", "storage"} & t.keys()]
    assert all(isinstance(size, int) for tensor in tensors for size in tensor["shape"])


@needs_shared
@pytest.mark.parametrize("name", ["gcn", "gat", "moe"])
def test_sizes_that_depend_on_data_are_explained_or_left_to_the_host(name, tmp_path):
    model = MODELS / name
    report = primref("check", f"{model}.pt2", "--target", "accelerator", status=1).stdout
    assert re.search(r"node '\w+' \(\S+:\d+\): the size u\d+ depends on data, by aten\.\S+; it is at most \w+", report)
    nodes = lower_check_and_run(model, tmp_path, "--partial", "--input-shape", input_shapes(model))["nodes"]
    assert 0 < sum(node.get("on_host", False) for node in nodes) < len(nodes)


def test_a_case_that_does_not_fit_is_listed_with_its_reason():
    cases = ["--generate", 20, "--op", "gather", "--dtype", "float32,float64"]
    listing = primref("conform", *cases, "--backend", "decomposed", "--target", "accelerator", "-v").stdout
    assert re.search("^skipped .* the target has no float64$", listing, re.MULTILINE)


@needs_shared
def test_shared_cases_keep_their_meaning_or_are_refused():
    last = primref("conform", SHARED / "cases", "--backend", "decomposed", "--target", "accelerator").stdout
    passed, failed, skipped = map(int, re.findall(r"\d+", last.splitlines()[-1]))
    assert failed == 0
    assert passed > 3 * skipped


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "give --input-shape x=... or --size n=N"),
        (["--size", "n=9"], "n is 9, but must be at most 8"),
        (["--size", "m=2"], "no input has the size 'm'; they have n"),
        (["--size", "n"], "not of the form SYMBOL=N"),
        (["--input-shape", "x=4x3"], "cannot be [4, 3]"),
        (["--input-shape", "xx=4x2"], "did you mean 'x'"),
    ],
)
def test_a_size_that_is_not_bound_right_names_its_cause(options, cause, tmp_path):
    graph = {
        "format": "primref.graph",
        "version": 1,
        "symbols": {"n": {"max": 8}},
        "inputs": [{"name": "x", "dtype": "float32", "shape": ["n", 2]}],
        "nodes": [{"op": "neg", "args": [{"ref": "x"}], "outputs": ["y"]}],
        "outputs": ["y"],
    }
    (tmp_path / "g.json").write_text(json.dumps(graph))
    assert cause in primref("decompose", tmp_path / "g.json", "--to", "accelerator", *options, status=2).stderr
    assert "y: float32[5, 2]" in primref("decompose", tmp_path / "g.json", "--size", "n=5").stdout
