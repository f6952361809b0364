"""Graph files with symbolic sizes."""

import json

import numpy as np
import primref
import pytest


@pytest.fixture
def load(tmp_path):
    """A graph from inputs' shapes and a chain of calls, in which "@x" is a value and "$n" a size."""

    def argument(item):
        if isinstance(item, list):
            return [argument(part) for part in item]
        return {"ref" if item[0] == "@" else "size": item[1:]} if isinstance(item, str) and item[0] in "@$" else item

    def load(shapes, calls, **more):
        inputs = [{"name": name, "dtype": "float32", "shape": shape} for name, shape in shapes.items()]
        nodes = [{"op": op, "args": argument(args), "outputs": outputs} for op, args, outputs in calls]
        graph = {"format": "primref.graph", "version": 1, "inputs": inputs, "nodes": nodes, "outputs": calls[-1][2]}
        (tmp_path / "graph.json").write_text(json.dumps(graph | more))
        return primref.load(tmp_path / "graph.json")

    return load


def written(graph):
    return json.loads(graph.to_json())


def last_shape(graph):
    return written(graph)["nodes"][-1]["outputs"][0]["shape"]


def asserting(condition):
    return "_assert_scalar", ["$" + condition, "broken"], []


def test_repeated_pools_and_slices_merge(load):
    pools = [("max_pool2d", [f"@v{i}", [3, 3], [2, 2], [1, 1]], [f"v{i + 1}"]) for i in range(5)]
    assert last_shape(load({"v0": [1, "h", 1]}, pools)) == [1, "(h + 31)//32", 1]
    slices = [("slice.Tensor", [f"@v{i}", 0, 1, -1], [f"v{i + 1}"]) for i in range(5)]
    assert last_shape(load({"v0": ["n"]}, slices)) == ["max(n - 10, 0)"]


def tangle(levels):
    """Each level uses the size before it three times, and no rule of the algebra merges two."""
    calls = []
    for i in range(levels):
        calls.append(("slice.Tensor", [f"@v{i}", 0, 1, None, 2], [f"odd{i}"]))
        calls.append(("slice.Tensor", [f"@v{i}", 0, 0, -1, 3], [f"third{i}"]))
        calls.append(("cat", [[f"@odd{i}", f"@third{i}", f"@v{i}"]], [f"all{i}"]))
        calls.append(("slice.Tensor", [f"@all{i}", 0, 0, None, 2], [f"v{i + 1}"]))
    return calls


def test_a_deep_chain_gives_a_file_of_linear_size_that_runs(load, tmp_path):
    short, long = (primref.decompose(load({"v0": ["n"]}, tangle(levels))) for levels in (25, 100))
    assert len(long.to_json()) < 5 * len(short.to_json())
    assert written(long)["version"] == 2
    for name in ("long.json", "long.pt2"):
        primref.save(long, tmp_path / name)
        graph = primref.load(tmp_path / name)
        for count in (0, 1, 50_000):
            x = expected = np.arange(count, dtype=np.float32)
            for _ in range(100):
                expected = np.concatenate([expected[1::2], expected[:-1:3], expected])[::2]
            assert primref.run(graph, x).tolist() == expected.tolist()


def test_asserts_keep_later_sizes_plain(load):
    shapes = {"x": ["n"], "y": ["m"]}
    add, head = ("add.Tensor", ["@y", "@x"], ["z"]), ("slice.Tensor", ["@x", 0, 0, "$m"], ["z"])
    assert last_shape(load(shapes, [asserting("m == n"), add])) == ["m"]
    assert last_shape(load(shapes, [asserting("m <= n"), head])) == ["m"]
    assert last_shape(load(shapes, [head])) != ["m"]
    implied = primref.decompose(load(shapes, [asserting("n % 8 == 0"), asserting("n % 2 == 0"), head]))
    assert str(implied).count("_assert_scalar") == 1


@pytest.mark.parametrize(("m", "n"), [(0, 1), (1, 0), (0, 0), (1, 1), (1, 5), (5, 1), (5, 5)])
def test_two_symbols_broadcast_either_way(load, m, n):
    calls = [("add.Tensor", ["@x", "@y"], ["z"]), ("mul.Tensor", ["@z", "@y"], ["w"])]
    graph = primref.decompose(load({"x": ["m"], "y": ["n"]}, calls))
    x, y = np.arange(m, dtype=np.float32), np.arange(n, dtype=np.float32) + 2
    assert primref.run(graph, x, y).tolist() == ((x + y) * y).tolist()


def test_a_view_without_a_proof_is_checked_at_run_time(load):
    calls = [("permute", ["@x", [1, 0]], ["t"]), ("view", ["@t", ["$a", "$b", -1]], ["v"]), ("clone", ["@v"], ["w"])]
    graph = primref.decompose(load({"x": ["m", "n"], "like": ["a", "b"]}, calls))
    x = np.arange(24, dtype=np.float32).reshape(4, 6)
    for shape in [(2, 3), (6, 2)]:
        assert primref.run(graph, x, np.zeros(shape, np.float32)).tolist() == x.T.reshape(*shape, -1).tolist()
    with pytest.raises(RuntimeError, match="cannot be seen as"):
        primref.run(graph, x, np.zeros((4, 3), np.float32))


@pytest.mark.parametrize(("op", "args", "parts"), [("split.Tensor", [2], [[0, 1], [2]]), ("unbind.int", [], [0, 1, 2])])
def test_a_file_gives_the_number_of_parts(load, op, args, parts):
    graph = primref.decompose(load({"x": ["n"]}, [(op, ["@x", *args], [f"part{i}" for i in range(len(parts))])]))
    assert [part.tolist() for part in primref.run(graph, np.arange(3, dtype=np.float32))] == parts
    with pytest.raises(RuntimeError, match=f"must give {len(parts)} parts"):
        primref.run(graph, np.arange(5, dtype=np.float32))


def test_a_count_keeps_its_bound_and_its_own_symbol(load):
    named = {"name": "b", "dtype": "int64", "shape": ["u0", 2]}
    calls = [("nonzero", ["@x"], ["a"]), ("nonzero", ["@y"], [named]), asserting("u0 <= 40")]
    file = written(primref.decompose(load({"x": ["n"], "y": ["m", 3]}, [*calls, ("clone", ["@a"], ["c"])])))
    bounds = {name: symbol["at_most"] for name, symbol in file["symbols"].items() if name not in ("m", "n")}
    assert (file["version"], bounds) == (1, {"u0": "min(3*m, 40)", "u1": "n"})


def test_a_size_that_is_defined_by_itself_is_refused(load):
    with pytest.raises(ValueError, match="defined in terms of itself"):
        load({"x": ["a"]}, [("clone", ["@x"], ["y"])], sizes={"a": "b + 1", "b": "2*a"})


def test_folding_passes_over_the_check_of_a_dynamic_index():
    x, at = primref.placeholder("float32", [4]), primref.placeholder("int64", [primref.symbol("n")])
    graph = primref.trace(lambda x, at: primref.ops.aten.index_select.default(x, 0, at), x, at)
    folded = primref.decompose(graph, "prims", fold="constants")
    assert primref.run(folded, np.arange(4, dtype=np.float32), np.array([3, 1])).tolist() == [3, 1]
