"""Files of every released version open whole, and the JSON Schemas describe them."""

import json

import jsonschema
import numpy as np
import primref
import pytest
from project import EXAMPLE, ROOT, TARGETS, primref_command, with_inputs_and_outputs
from referencing import Registry, Resource

V1 = ROOT / "tests" / "formats" / "v1"
SCHEMAS = {path.name: json.loads(path.read_text()) for path in (ROOT / "docs" / "schemas").glob("*.json")}
REGISTRY = Registry().with_resources((name, Resource.from_contents(schema)) for name, schema in SCHEMAS.items())


def validate(document):
    schema = SCHEMAS[document["format"].removeprefix("primref.") + ".json"]
    jsonschema.validate(document, schema, registry=REGISTRY)


@pytest.mark.parametrize("name", ["lowered.json", "partial.json", "model.json"])
def test_a_written_graph_loses_nothing(name):
    written = json.loads((V1 / name).read_text())
    written.pop("weights", None)
    again = json.loads(primref.load(V1 / name).to_json())
    for symbol in again.get("symbols", {}).values():
        symbol.pop("at_most", None)  # which that release did not write
    assert again == written


@pytest.mark.parametrize("name", ["source.json", "lowered.json", "partial.json"])
def test_a_graph_keeps_its_meaning(name):
    x = np.arange(6, dtype=np.float32).reshape(3, 2)
    y, twice, *_ = primref.run(primref.load(V1 / name), x=x, at=np.array([2, 2]), k=3)
    assert (y.tolist(), twice, x.tolist()) == ([3, 8, 10], 6, [[0, 1], [2, 3], [8, 10]])


@pytest.mark.parametrize("name", ["regions.json", "regions_lowered.json"])
def test_regions_that_once_passed_through_now_run(name):
    """A cond, a while_loop, a scan, `t_` and a product under autocast. The values are eager PyTorch's."""
    graph = primref.load(V1 / name)
    for form in (graph, primref.decompose(graph, "core-aten")):
        y, z = primref.run(form, np.arange(6, dtype=np.float32).reshape(3, 2))
        assert y.tolist() == [[20, 44, 72], [22, 48, 78]]
        assert (z.dtype, z.tolist()) == ("bfloat16", [[376, 512], [408, 556]])


@pytest.mark.parametrize("name", ["model.json", "model.pt2"])
def test_a_model_keeps_its_weights(name):
    assert "matches" in primref_command("run", V1 / name, *with_inputs_and_outputs(EXAMPLE)).stdout


def test_cases_targets_and_known_failures():
    count = len(json.loads((V1 / "cases.json").read_text())["cases"])
    result = primref_command("conform", V1 / "cases.json", "--known-failures", V1 / "known_failures.json")
    assert result.stdout.endswith(f"{count} passed, 0 failed, 0 skipped\n")
    assert primref.check(primref.load(V1 / "partial.json"), V1 / "target.json") == []
    assert [node.is_known for node in primref.load(V1 / "unknown_op.json").nodes] == [False, True, True]


@pytest.mark.parametrize("path", [*sorted(V1.glob("*.json")), *TARGETS], ids=lambda path: path.name)
def test_the_schemas_admit_the_files(path):
    validate(json.loads(path.read_text()))


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("source.json", '"int64"', '"int65"'),
        ("source.json", '{"ref":"x"}', '{"name":"x"}'),
        ("target.json", '"output"', '"out"'),
        ("cases.json", '"expect"', '"result"'),
    ],
)
def test_the_schemas_refuse_what_the_readers_do(name, old, new):
    with pytest.raises(jsonschema.ValidationError):
        validate(json.loads((V1 / name).read_text().replace(old, new)))


def test_the_schema_admits_generated_cases(tmp_path):
    primref_command("conform", "--generate", 30, "--programs", 5, "--save", tmp_path / "cases.json")
    validate(json.loads((tmp_path / "cases.json").read_text()))


def test_version_2_keeps_an_input_s_layout_need():
    path = V1.with_name("v2") / "layout_need.json"
    validate(json.loads(path.read_text()))
    graph, x = primref.load(path), np.arange(6, dtype=np.float32).reshape(2, 3)
    assert primref.run(graph, x).tolist() == [0, 2, 4]
    with pytest.raises(RuntimeError, match="must have the strides"):
        primref.run(graph, np.asfortranarray(x))


@pytest.mark.parametrize("name", ["source.json", "sizes.json"])
def test_version_2_keeps_its_floats_and_named_sizes(name):
    path = V1.with_name("v2") / name
    validate(json.loads(path.read_text()))
    graph = primref.load(path)
    # Seven tenths of the 5 elements, each the mean of the 3 that are not 0.
    assert primref.run(graph, np.array([1, 0, 2, 0, 4.5], np.float32)).tolist() == [2.5] * 3
    assert json.loads(graph.to_json())["version"] == 2


@pytest.mark.parametrize("name", ["explicit.json", "explicit_write.json", "padded.json"])
def test_a_lowered_graph_of_the_second_release_loses_nothing(name):
    path = V1.with_name("v2") / name
    written = json.loads(path.read_text())
    validate(written)
    assert json.loads(primref.load(path).to_json()) == written


def test_the_second_release_s_explicit_graphs_keep_their_meaning():
    sizes, write = (primref.load(V1.with_name("v2") / name) for name in ("explicit.json", "explicit_write.json"))
    assert primref.check(sizes, "explicit") == primref.check(write, "explicit") == []
    assert primref.run(sizes, np.array([1, 0, 2, 0, 4.5], np.float32)).tolist() == [2.5] * 3
    x = np.arange(6, dtype=np.float32).reshape(3, 2)
    y, twice = primref.run(write, x=x, at=np.array([2, 2]), k=3)
    assert (y.tolist(), twice, x.tolist()) == ([3, 8, 10], 6, [[0, 1], [2, 3], [8, 10]])


def test_the_second_release_s_padded_output_is_cut_to_its_size():
    """The graph gives the positive elements and their sum."""
    graph = primref.load(V1.with_name("v2") / "padded.json")
    kept, total, *_ = primref.run(graph, np.array([1, -1, 2, 0, 4], np.float32))
    assert (kept.tolist(), total.tolist()) == ([1, 2, 4], 7)
