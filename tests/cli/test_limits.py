"""Hostile files get a quick refusal, and an interrupted command leaves nothing."""

import json
import resource
import signal
import struct
import subprocess
import time

import pytest
from project import EXAMPLE, ROOT, primref_command

X = {"name": "x", "dtype": "float32", "shape": [2]}


def node(op, *args, name="y"):
    return {"op": op, "args": list(args), "outputs": [name]}


def write_graph(path, inputs=(), nodes=(), outputs=("y",), **more):
    graph = {"format": "primref.graph", "version": 1, "inputs": inputs, "nodes": nodes, "outputs": outputs}
    path.write_text(json.dumps(graph | more))
    return path


def capped(*args):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    return primref_command(*args, status=2, preexec_fn=cap, env={"OMP_NUM_THREADS": "1"}).stderr


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        ({"inputs": [X | {"shape": [1] * 65}]}, "at most 64 dims"),
        ({"inputs": [X | {"shape": [2**40, 2**40]}]}, "overflow"),
        ({"inputs": [X | {"shape": [-1]}]}, "negative size"),
        ({"inputs": [X | {"shape": ["(" * 999 + "n" + ")" * 999]}]}, "nested"),
        ({"nodes": [node("neg", {"ref": "z"}), node("neg", {"ref": "y"}, name="z")]}, "no input or earlier node"),
        ({"nodes": [node("neg", json.loads("[" * 300 + "]" * 300))]}, "nested more than 200"),
        ({"nodes": [node("ones", [2**40])]}, "no memory"),
        ({"nodes": [node("ones", [2], name="x"), node("as_strided", {"ref": "x"}, [2], [9], 0)]}, "leaves a storage"),
        ({"inputs": [X | {"shape": [2**40]}], "nodes": [node("unbind.int", {"ref": "x"})]}, "at most 100000"),
        ({"inputs": [X | {"role": "parameter"}], "outputs": ["x"], "weights": "../w.safetensors"}, "beside the graph"),
        ({"inputs": [X | {"role": "parameter"}], "outputs": ["x"], "weights": "/w.safetensors"}, "beside the graph"),
        ({"version": 99}, "upgrade primref"),
    ],
)
def test_a_graph_past_a_limit_is_refused(graph, cause, tmp_path):
    assert cause in capped("run", write_graph(tmp_path / "g.json", **graph))


def test_a_file_that_needs_more_memory_than_there_is(tmp_path):
    (tmp_path / "g.json").write_text('{"format": "primref.graph", "nodes": [' + "[[]]," * 12_000_000 + "0]}")
    assert "out of memory" in capped("check", tmp_path / "g.json")


def test_a_second_document_in_a_file(tmp_path):
    graph = write_graph(tmp_path / "g.json", [X], outputs=["x"])
    graph.write_text(graph.read_text() + "\n{}")
    assert "more text follows" in capped("check", graph)


@pytest.mark.parametrize("name", ["out.json", "out.pt2"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_the_old_file_and_nothing_else(name, number, tmp_path):
    size = 2**30
    header = json.dumps({"x": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    with (tmp_path / "w.safetensors").open("wb") as sparse:
        sparse.write(struct.pack("<Q", len(header)) + header)
        sparse.truncate(8 + len(header) + size)
    weight = {"name": "x", "dtype": "uint8", "shape": [size], "role": "parameter"}
    graph = write_graph(tmp_path / "g.json", [weight], [node("neg", {"ref": "x"})], weights="w.safetensors")
    (folder := tmp_path / "out").mkdir()
    (folder / name).write_text("old")
    command = [ROOT / "build" / "primref", "decompose", graph, "-o", folder / name]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        while len(list(folder.iterdir())) == 1 and process.poll() is None:
            time.sleep(0.001)
        process.send_signal(number)
    assert process.returncode == -number
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [(name, "old")]


def test_an_archive_is_written_through_a_link_over_its_input_and_alike_in_any_time_zone(tmp_path):
    primref_command("decompose", f"{EXAMPLE}.pt2", "-o", tmp_path / "a.pt2", env={"TZ": "JST-9"})
    (tmp_path / "b.pt2").write_bytes(EXAMPLE.with_suffix(".pt2").read_bytes())
    (tmp_path / "link.pt2").symlink_to("b.pt2")
    primref_command("decompose", tmp_path / "link.pt2", "-o", tmp_path / "link.pt2", env={"TZ": "UTC"})
    assert (tmp_path / "link.pt2").is_symlink()
    assert (tmp_path / "a.pt2").read_bytes() == (tmp_path / "b.pt2").read_bytes()
