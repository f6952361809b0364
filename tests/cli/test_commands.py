import json
import resource
import signal
import struct
import zipfile

import pytest
from project import EXAMPLE, ROOT, SHARED, TARGETS, needs_shared, with_inputs_and_outputs
from project import primref_command as primref

MODEL = f"{EXAMPLE}.pt2"


def rezipped(path, change=lambda name, data: data):
    with zipfile.ZipFile(MODEL) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as copy:
        for name in source.namelist():
            if (data := change(name, source.read(name))) is not None:
                copy.writestr(name, data)
    return path


def lower_and_run(model, folder, *options):
    lowered = folder / "lowered.json"
    primref("decompose", f"{model}.pt2", *options, "-o", lowered)
    for backend in ("reference", "cpu"):
        assert "matches" in primref("run", lowered, "--backend", backend, *with_inputs_and_outputs(model)).stdout
    return lowered


def test_the_example_lowers_to_prims_without_int64(tmp_path):
    text = lower_and_run(EXAMPLE, tmp_path, "--to", "prims").read_text()
    prims = {op["name"] for op in json.loads(primref("ops", "--json").stdout) if op["kind"] == "prim"}
    assert {node["op"] for node in json.loads(text)["nodes"]} <= prims
    assert "int64" not in text


@needs_shared
@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.stem)
@pytest.mark.parametrize("model", ["sage", "gin_int32", "gcn", "dlrm"])
def test_shared_models(model, target, tmp_path):
    primref("check", lower_and_run(SHARED / "models" / model, tmp_path, "--to", target), "--target", target)


@needs_shared
@pytest.mark.parametrize("model", sorted((SHARED / "models").glob("*.pt2")), ids=lambda path: path.stem)
def test_whole_models_run_as_they_are_as_prims_and_as_core_aten(model, tmp_path):
    for backend in ("reference", "cpu"):
        assert (
            "matches"
            in primref("run", model, "--backend", backend, *with_inputs_and_outputs(model.with_suffix(""))).stdout
        )
    for options in ([], ["--functional"]):
        primref("check", lower_and_run(model.with_suffix(""), tmp_path, *options), "--target", "prims")
    primref("check", lower_and_run(model.with_suffix(""), tmp_path, "--to", "core-aten"), "--target", "core-aten")


@needs_shared
@pytest.mark.parametrize(
    "options",
    [[backend] for backend in ("reference", "decomposed", "meta", "cpu")]
    + [["decomposed", "--functional"], ["cpu", "--target", "prims"], ["reference", "--target", "core-aten"]]
    + [["decomposed", "--target", target] for target in TARGETS],
    ids=lambda options: "-".join(getattr(option, "stem", option) for option in options),
)
def test_shared_cases(options):
    assert primref("conform", SHARED / "cases", "--backend", *options).stdout.endswith(" 0 failed, 0 skipped\n")


def test_conform_finds_the_golden_set_from_anywhere(tmp_path):
    assert primref("conform", "--backend", "meta", cwd=tmp_path).stdout.endswith(" 0 failed, 0 skipped\n")


def test_a_run_in_which_nothing_passed_fails(tmp_path):
    case = {"name": "new", "op": "aten.unheard_of.default", "args": [], "expect": {"outputs": []}}
    (tmp_path / "c.json").write_text(json.dumps({"format": "primref.cases", "version": 1, "cases": [case]}))
    assert primref("conform", tmp_path, status=1).stdout.endswith("\n0 passed, 0 failed, 1 skipped\n")


def test_wrong_outputs_and_misfits_exit_with_1(tmp_path):
    data = bytearray(EXAMPLE.with_suffix(".outputs.safetensors").read_bytes())
    data[-4:] = struct.pack("<f", 1e3)
    (tmp_path / "wrong.safetensors").write_bytes(data)
    run = ["run", MODEL, "--inputs", f"{EXAMPLE}.inputs.safetensors", "--expect", tmp_path / "wrong.safetensors"]
    assert "(1 of 12 differ)" in primref(*run, status=1).stdout
    primref(*run, "--atol", "1e4")
    assert "does not take aten.index_select.default" in primref("check", MODEL, "--target", "prims", status=1).stdout


def test_written_outputs_can_be_expected(tmp_path):
    run = ["run", MODEL, "--inputs", f"{EXAMPLE}.inputs.safetensors"]
    primref(*run, "-o", tmp_path / "out.safetensors")
    primref(*run, "--expect", tmp_path / "out.safetensors", "--rtol", 0, "--atol", 0)


def test_json_round_trips_byte_for_byte_and_in_place(tmp_path):
    primref("decompose", MODEL, "-o", tmp_path / "a.json")
    first = (tmp_path / "a.json").read_bytes()
    primref("dump", tmp_path / "a.json", "-o", tmp_path / "b.json")
    primref("decompose", tmp_path / "a.json", "-o", tmp_path / "a.json")
    assert (tmp_path / "b.json").read_bytes() == first == (tmp_path / "a.json").read_bytes()


def test_no_weights_writes_the_json_alone(tmp_path):
    primref("decompose", MODEL, "--no-weights", "-o", tmp_path / "a.json")
    assert [path.name for path in tmp_path.iterdir()] == ["a.json"]
    assert "without weights" in primref("run", tmp_path / "a.json", *with_inputs_and_outputs(EXAMPLE), status=2).stderr


def test_ordinary_files_read_like_clean_ones(tmp_path):
    primref("run", rezipped(tmp_path / "Modèle.PT2"), *with_inputs_and_outputs(EXAMPLE))
    primref("dump", MODEL, "-o", tmp_path / "a.json")
    graph = json.loads((tmp_path / "a.json").read_text()) | {"note": "an unknown key"}
    text = json.dumps(graph, indent="\t", sort_keys=True).replace("\n", "\r\n")
    (tmp_path / "b.JSON").write_bytes(text.encode("utf-8-sig"))
    assert primref("dump", tmp_path / "b.JSON").stdout == primref("dump", MODEL).stdout


def zip_of(name):
    def write(path):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(name, "x")

    return write


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "directory"),
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_text('{"format": "primref.graph",\n oops'), "line 2"),
        (lambda path: path.write_bytes(TARGETS[0].read_bytes()), "this is a primref.target file"),
        (lambda path: path.write_bytes(EXAMPLE.with_suffix(".inputs.safetensors").read_bytes()), "safetensors"),
        (lambda path: path.write_bytes(b"\x08\x07\x12\x07pytorch"), "ONNX"),
        (lambda path: path.write_bytes(EXAMPLE.with_suffix(".pt2").read_bytes()[:9000]), "cut short"),
        (zip_of("archive/data.pkl"), "torch.save"),
        (lambda path: rezipped(path, lambda name, data: None if name.endswith("weight_3") else data), "weight_3"),
        (lambda path: rezipped(path, lambda name, data: data[:8] if name.endswith("weight_0") else data), "needs 256"),
        (lambda path: rezipped(path, lambda _, data: data.replace(b'pickle": false', b'pickle": true')), "pickle"),
        (lambda path: rezipped(path, lambda _, data: data.replace(b'"major": 8', b'"major": 9')), "version 9"),
    ],
)
def test_a_bad_file_names_its_cause_and_leaves_nothing(make, cause, tmp_path):
    make(tmp_path / "bad.pt2")
    (tmp_path / "out").mkdir()
    result = primref("decompose", tmp_path / "bad.pt2", "-o", tmp_path / "out" / "a.json", status=2)
    assert cause in result.stderr
    assert "bad.pt2" in result.stderr
    assert not result.stdout
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["decompse", MODEL], "no command 'decompse'"),
        (["decompose", MODEL, "--to", "prism"], "did you mean 'prims'"),
        (["decompose", MODEL, "-o", "lowered.tflite"], ".json, .pt2, .mlir, .onnx, .txt, .dot, .svg or .html"),
        (["run", MODEL], "the input 'x' (float32["),
        (["run", MODEL, "--inputs", MODEL], "not a safetensors file"),
        (["run", MODEL, "--backend", "gpu"], "no backend 'gpu'"),
        (["ops", "index_ad"], "did you mean 'index_add'"),
    ],
)
def test_a_bad_call_names_its_cause(args, cause, tmp_path):
    assert cause in primref(*args, status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.json", "a.pt2", "a.txt"])
def test_a_failed_write_leaves_the_old_file(name, tmp_path):
    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    (tmp_path / name).write_text("old")
    result = primref("decompose", MODEL, "-o", tmp_path / name, status=2, preexec_fn=fill_the_disk)
    assert "cannot write" in result.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "old")]


def test_ops_shows_index_dtypes_and_a_decomposition():
    shown = primref("ops", "aten.index_add_.default").stdout
    assert "index: int32 or int64; negative ones are refused" in shown
    assert "index_put_(" in shown


def test_there_are_at_most_72_prims():
    ops = json.loads(primref("ops", "--json").stdout)
    assert len({op["family"] for op in ops if op["kind"] == "prim" and op["returns"] != "()"}) <= 72


def test_the_op_reference_is_current():
    page = (ROOT / "docs" / "ops.md").read_text()
    assert page == primref("ops", "--markdown").stdout, "run: build/primref ops --markdown > docs/ops.md"


def test_a_profile_shows_the_chains_unless_fusion_is_off(tmp_path):
    nodes = [
        {"op": "full", "args": [[4096, 64], 2.0], "outputs": ["x"]},
        {"op": "neg", "args": [{"ref": "x"}], "outputs": ["negated"]},
        {"op": "amax", "args": [{"ref": "negated"}, [1]], "outputs": ["y"]},
    ]
    graph = tmp_path / "graph.json"
    graph.write_text(
        json.dumps({"format": "primref.graph", "version": 1, "inputs": [], "nodes": nodes, "outputs": ["y"]})
    )
    fused, apart = (primref("run", graph, "--profile", *more).stdout for more in ([], ["--no-fusion"]))
    (chain,) = (line.split() for line in fused.splitlines() if "chain to 'y': neg, amax" in line)
    assert chain[3] == "1.0"
    assert "chain" not in apart and "aten.neg.default, 1 node" in apart
    assert all("y: float32[4096] = -2, -2" in output for output in (fused, apart))
