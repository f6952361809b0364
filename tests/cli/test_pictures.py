import os
import pty
import subprocess
from xml.etree import ElementTree

import pytest
from project import EXAMPLE, ROOT
from project import primref_command as primref
from sample_graphs import HOSTILE_NAMES, node, ref, tensor, two_lookups, with_embedded_graph, with_names, write_graph

MODEL = f"{EXAMPLE}.pt2"


def drawn(svg, kind):
    return ElementTree.fromstring(svg).findall(f".//{{*}}g[@class='{kind}']")


def label(group):
    return group.find("{*}text").text.strip()


def edges(svg):
    titles = {box.find("{*}title").text: label(box) for box in drawn(svg, "node")}
    for edge in drawn(svg, "edge"):
        start, end = edge.find("{*}title").text.split("->")
        yield titles[start], titles[end], label(edge), edge.find("{*}path").get("stroke-width") == "2"


def with_fake_dot(folder, script):
    (folder / "dot").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "dot").chmod(0o755)
    return {"PATH": str(folder)}


def test_edges_have_their_types_and_int32_is_marked(tmp_path):
    svg = primref("dump", two_lookups(tmp_path), "--format", "svg").stdout
    assert sorted(edges(svg)) == [
        ("columns", "index_select", "int64[k]", False),
        ("index_select", "index_select", "float32[3, 8]", False),
        ("index_select", "neg", "float32[3, k]", False),
        ("index_select", "y", "float32[3, k]", False),
        ("rows", "index_select", "int32[3]", True),
        ("x", "index_select", "float32[5, 8]", False),
    ]
    assert [label(frame) for frame in drawn(svg, "cluster")] == ["net", "lookup"]


def test_an_embedded_graph_is_drawn_and_feeds_its_node(tmp_path):
    svg = primref("dump", with_embedded_graph(tmp_path), "--format", "svg").stdout
    assert ("index_select", "higher_order.wrap", "float32[3, 8]", False) in edges(svg)
    assert [label(frame) for frame in drawn(svg, "cluster")] == ["body of y"]


def test_a_value_that_is_read_far_away_is_named_there(tmp_path):
    nodes = [node("aten.neg.default", [ref(f"x{i}")], f"x{i + 1}") for i in range(700)]
    nodes.append(node("aten.add.Tensor", [ref("x700"), ref("x1")], "y"))
    svg = primref("dump", write_graph(tmp_path / "a.json", [tensor("x0", [2])], nodes, ["y"]), "--format", "svg").stdout
    assert sorted(start for start, end, *_ in edges(svg) if end == "add.Tensor") == ["neg", "x1"]


def test_names_stay_text(tmp_path):
    graph = with_names(tmp_path / "names.json", [*HOSTILE_NAMES, "a\0b\x1bc\nd\uffff", "é" * 20000])
    shown = [*HOSTILE_NAMES, "a\ufffdb\ufffdc\ufffdd\ufffd", "é" * 120 + "…"]
    svg = primref("dump", graph, "--format", "svg").stdout
    assert sorted(label(frame) for frame in drawn(svg, "cluster")) == sorted(shown)
    assert sorted(start for start, end, *_ in edges(svg) if end == "neg") == sorted(shown)


@pytest.mark.parametrize("command", ["dump", "decompose"])
@pytest.mark.parametrize("format, start", [("dot", "digraph"), ("svg", "<?xml"), ("html", "<!doctype html>")])
def test_the_extension_picks_the_format(command, format, start, tmp_path):
    picture = tmp_path / f"model.{format}"
    primref(command, MODEL, "-o", picture)
    assert picture.read_text().startswith(start)
    assert picture.read_text() == primref(command, MODEL, "--format", format).stdout
    assert list(tmp_path.iterdir()) == [picture]


def test_decompose_draws_the_lowered_graph(tmp_path):
    dot = primref("decompose", two_lookups(tmp_path), "--format", "dot").stdout
    assert 'label="index.Tensor"' in dot and "index_select" not in dot


def test_dump_takes_a_target_only_for_a_page():
    assert "only for html" in primref("dump", MODEL, "--to", "prims", status=2).stderr


def test_only_svg_needs_graphviz(tmp_path):
    bare = {"PATH": str(tmp_path)}
    assert "install graphviz" in primref("dump", MODEL, "-o", tmp_path / "a.svg", status=2, env=bare).stderr
    assert not list(tmp_path.iterdir())
    for format in ("dot", "html"):
        assert "index_add" in primref("dump", MODEL, "--format", format, env=bare).stdout


def test_a_failure_of_graphviz_is_told_and_spares_the_old_file(tmp_path):
    picture = tmp_path / "a.svg"
    picture.write_text("old")
    env = with_fake_dot(tmp_path, "echo half; echo no room >&2; exit 3")
    assert "status 3: no room" in primref("dump", MODEL, "-o", picture, status=2, env=env).stderr
    assert picture.read_text() == "old"


def test_a_long_step_shows_progress_on_a_terminal(tmp_path):
    gate = tmp_path / "gate"
    os.mkfifo(gate)
    env = with_fake_dot(tmp_path, 'read line <"$GATE"') | {"GATE": str(gate)}
    screen, terminal = pty.openpty()
    with subprocess.Popen([ROOT / "build" / "primref", "dump", MODEL, "--format", "svg"], stderr=terminal, env=env):
        os.close(terminal)
        shown = b""
        while b"Writing svg (1 s)" not in shown:
            shown += os.read(screen, 1000)
        gate.write_text("go\n")
    assert os.read(screen, 1000).endswith(b"\r\x1b[K")
    os.close(screen)
