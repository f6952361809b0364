"""A key that a file's format doesn't have is an error or is reported, wherever it is. A comment is neither."""

import json

import primref
import pytest
from project import ROOT, primref_command

FORMATS = ROOT / "tests" / "formats"
# The keys of these are names of the file's own choice, or are not primref's.
TABLES = {"kwargs", "symbols", "storages"}
OPAQUE = {"calling_convention", "sizes", "size_trees"}
COMMENTS = dict.fromkeys(["description", "comment", "note", "_why", "#", "// old", "$schema"], "text")


def objects_in(value, key=None):
    if isinstance(value, list):
        for item in value:
            yield from objects_in(item, key)
    elif isinstance(value, dict) and key not in OPAQUE:
        if key not in TABLES:
            yield value
        for name, item in list(value.items()):
            yield from objects_in(item, name)


def with_a_stray_key(document):
    """The document, once for each kind of object in it."""
    for place in {tuple(place): place for place in objects_in(document)}.values():
        place["stray"] = 1
        yield json.dumps(document)
        del place["stray"]


def with_comments(document):
    for place in list(objects_in(document)):
        place.update(COMMENTS)
    return json.dumps(document)


def read(name):
    document = json.loads((FORMATS / name).read_text())
    document.pop("weights", None)
    return document


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "name",
    ["v1/model.json", "v1/partial.json", "v1/lowered.json", "v1/regions.json", "v1/unknown_op.json", "v2/sizes.json"],
)
def test_a_graph_s_key_is_reported(name):
    for text in with_a_stray_key(read(name)):
        with pytest.raises(UserWarning, match='has no key "stray"'):
            primref.Graph.from_json(text)
    assert str(primref.Graph.from_json(with_comments(read(name)))) == str(primref.load(FORMATS / name))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("target", ["prims", "explicit", "accelerator", "stablehlo"])
def test_a_written_graph_has_no_such_key(target):
    graph = primref.decompose(primref.load(FORMATS / "v1" / "model.pt2"), target, partial=True)
    assert len(primref.Graph.from_json(graph.to_json()).nodes) == len(graph.nodes)


def test_the_command_names_the_place_once_and_suggests(tmp_path):
    graph = read("v1/source.json")
    for node in graph["nodes"]:
        node["kwarg"] = {}
    (tmp_path / "a.json").write_text(json.dumps(graph))
    warning = "warning: a.json: nodes[0]: a node has no key \"kwarg\"; did you mean 'kwargs'?\n"
    assert primref_command("check", "a.json", cwd=tmp_path).stderr == warning


def test_a_target_s_key_is_an_error():
    graph, target = primref.load(FORMATS / "v1" / "partial.json"), read("v1/target.json")
    target["limits"][1]["args"]["alpha"] = [1, {"float": 2.0}]
    for text in with_a_stray_key(target):
        with pytest.raises(ValueError, match="has no (key|argument) .stray"):
            primref.check(graph, json.loads(text))
    assert primref.check(graph, json.loads(with_comments(target))) == []
    for keys, hint in [({"mask": False}, "did you mean 'masks'"), ({"voltage": 4}, "its keys are .* limits")]:
        with pytest.raises(ValueError, match=hint):
            primref.check(graph, {"ops": ["prims"], **keys})


def test_a_case_s_key_is_reported_and_a_known_failure_s_is_an_error(tmp_path):
    cases, known = tmp_path / "cases.json", tmp_path / "known.json"
    cases.write_text(with_comments(read("v1/cases.json")))
    known.write_text(with_comments(read("v1/known_failures.json")))
    assert primref_command("conform", cases, "--known-failures", known).stderr == ""
    for text in with_a_stray_key(read("v1/known_failures.json")):
        known.write_text(text)
        assert 'no key "stray"' in primref_command("conform", cases, "--known-failures", known, status=2).stderr
    for text in with_a_stray_key(read("v1/cases.json")):
        cases.write_text(text)
        assert 'no key "stray"' in primref_command("conform", cases, "--op", "take", "--generate", 1).stderr
