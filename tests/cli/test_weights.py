"""Weights are read only by what needs them."""

import json
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from project import EXAMPLE
from project import primref_command as primref


@pytest.fixture
def damaged(tmp_path):
    """The example with every weight at odds with its checksum, so that reading one is an error."""
    model = Path(f"{EXAMPLE}.pt2")
    content = bytearray(model.read_bytes())
    with zipfile.ZipFile(model) as archive:
        for member in archive.infolist():
            if "/weights/weight_" in member.filename:
                lengths = struct.unpack_from("<HH", content, member.header_offset + 26)
                content[member.header_offset + 30 + sum(lengths)] ^= 0xFF
    path = tmp_path / "damaged.pt2"
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    "words",
    [["check"], ["check", "--target", "prims"], ["decompose", "--functional"]]
    + [["decompose", "--no-weights", "-o", "a.json"], ["decompose", "-o", "a.html"]]
    + [["dump", "--format", format] for format in ("text", "json", "dot", "svg", "html")],
    ids=" ".join,
)
def test_no_weight_is_read(words, damaged, tmp_path):
    status = 1 if "--target" in words else 0
    assert "damaged (" not in primref(*words, damaged, cwd=tmp_path, status=status).stderr


@pytest.mark.parametrize("name", ["a.json", "a.pt2"])
def test_copying_the_weights_reads_them(name, damaged, tmp_path):
    assert "is damaged (" in primref("decompose", damaged, "-o", tmp_path / name, status=2).stderr
    assert list(tmp_path.iterdir()) == [damaged]


def test_a_weight_of_many_megabytes_is_copied_whole_between_formats(tmp_path):
    count = 2_500_001
    data = np.arange(count, dtype=np.int32).tobytes()
    header = json.dumps({"w": {"dtype": "I32", "shape": [count], "data_offsets": [0, len(data)]}}).encode()
    (tmp_path / "w.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + data)
    graph = {"format": "primref.graph", "version": 1, "weights": "w.safetensors", "nodes": [], "outputs": ["w"]}
    graph["inputs"] = [{"name": "w", "dtype": "int32", "shape": [count], "role": "buffer"}]
    (tmp_path / "a.json").write_text(json.dumps(graph))
    primref("dump", "a.json", "-o", "b.pt2", cwd=tmp_path)
    primref("dump", "b.pt2", "-o", "c.json", cwd=tmp_path)
    assert (tmp_path / json.loads((tmp_path / "c.json").read_text())["weights"]).read_bytes().endswith(data)
