import gc
import inspect
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import primref
import pytest
from primref.ops import aten
from project import EXAMPLE, ROOT


def grid():
    return np.arange(12, dtype=np.float32).reshape(4, 3)


def test_importing_needs_neither_pytorch_nor_numpy():
    code = "import sys; sys.modules.update(torch=None, numpy=None); import primref; print(primref.tensor([1, 2])[1])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "primref.Tensor(int64[], 2)\n"


def test_tensors_go_in_and_out_without_a_copy():
    x = grid()
    result = aten.index_add_.default(x.T[:, ::2], 0, np.array([2, 2], np.int32), np.ones((2, 2), np.float32), alpha=2)
    assert x[:, 2].tolist() == [6, 5, 12, 11]
    assert np.shares_memory(np.from_dlpack(result), x)
    assert (result.dtype, result.shape, result.strides) == ("float32", (3, 2), (1, 6))


def test_a_result_keeps_its_memory_alive():
    row = np.from_dlpack(aten.select.int(grid(), 0, 1))
    gc.collect()
    assert row.tolist() == [3, 4, 5]


def test_negative_strides_are_read_and_written():
    x = grid()
    assert aten.index_select(x[::-1, ::-2], 0, np.array([0])).tolist() == [[11, 9]]
    aten.index_fill_(x[::-1], 0, np.array([0]), -1)
    assert x[:, 0].tolist() == [0, 3, 6, -1]


def test_a_read_only_array_is_never_written():
    x = grid()
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        aten.neg_(x)
    with pytest.raises(ValueError, match="read-only"):
        primref.from_dlpack(x)[0][1] = 5
    assert not np.from_dlpack(aten.t(x)).flags.writeable


def test_overlap_is_seen_across_separately_lent_arrays():
    x = grid()
    with pytest.raises(RuntimeError, match="shares memory"):
        aten.index_add_(x, 0, np.array([0]), x[1:2])


def test_only_a_primref_tensor_is_resized_as_out():
    out = primref.tensor([], "float32")
    assert aten.index_select.out(grid(), 1, np.array([2]), out=out) is out
    assert out.tolist() == [[2], [5], [8], [11]]
    with pytest.raises(RuntimeError, match=r"only a primref\.Tensor"):
        aten.index_select.out(grid(), 1, np.array([2]), out=np.zeros(0, np.float32))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: aten.index_select(grid(), 0, np.array([4])), IndexError, r"index\[0\] is 4, outside \[0, 4\)"),
        (lambda: aten.take(grid(), np.array([1], np.int32)), RuntimeError, "must be int64"),
        (lambda: primref.from_dlpack(grid())[::-1], ValueError, "step"),
        (lambda: primref.from_dlpack(grid())[1.5], IndexError, "float"),
        (lambda: aten.neg(object()), TypeError, "neither a DLPack tensor nor a number"),
        (lambda: aten.index_ad, AttributeError, "did you mean 'index_add'"),
        (lambda: primref.load("absent.pt2"), OSError, "absent.pt2"),
    ],
)
def test_refusals_are_the_usual_exceptions(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    "key", [1, (..., None, -1), slice(1, 10**30, 2), ([0, 2], [1, 1]), grid() > 4, (slice(None), [True, False, True])]
)
def test_keys_mean_what_they_do_in_numpy(key):
    x, expected = grid(), grid()
    assert primref.from_dlpack(x)[key].tolist() == expected[key].tolist()
    primref.from_dlpack(x)[key] = expected[key] = -1
    assert x.tolist() == expected.tolist()


def test_other_threads_run_while_an_op_computes():
    x = np.ones((60, 60), np.int64)
    progress, done = [0], threading.Event()

    def count():
        while not done.wait(0.0001):
            progress[0] += 1

    # With so long a turn, the counter can only advance while the GIL has been given up.
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        (thread := threading.Thread(target=count)).start()
        start = progress[0]
        assert any(aten.mm(x, x) is not None and progress[0] > start for _ in range(2000))
    finally:
        done.set()
        sys.setswitchinterval(usual)
        thread.join()


def test_a_traced_graph_is_walked_lowered_saved_and_run(tmp_path):
    def program(x, at):
        x[0] = 0
        return aten.index_select(x, 0, at), aten.zeros([x.shape[0] * 2])

    graph = primref.trace(program, primref.placeholder("float32", [primref.symbol("n"), 3]), np.zeros(2, np.int32))
    assert [(i.name, i.role) for i in graph.inputs] == [("x", "input"), ("at", "input")]
    assert [m.node.op for m in primref.check(graph, "prims")] == ["aten.index_select.default", "aten.zeros.default"]
    lowered = primref.decompose(graph, {"ops": ["prims"], "index_dtypes": ["int64"]}, functional=True)
    read = next(node for node in lowered.nodes if node.op == "aten.index.Tensor")
    assert (read.origin, read.args[1][0].dtype, read.outputs[0].shape) == ("aten.index_select.default", "int64", (2, 3))
    assert list(lowered.mutations) == ["x"]
    assert "symbol n: 0.." in str(lowered)

    primref.save(lowered, tmp_path / "graph.json")
    x = grid()
    rows, zeros = primref.run(primref.load(tmp_path / "graph.json"), x, at=np.array([0, 3], np.int32))
    assert (rows.tolist(), zeros.shape, x[0].tolist()) == ([[0, 0, 0], [9, 10, 11]], (8,), [0, 0, 0])


def test_a_python_rule_is_checked_like_a_built_in_one():
    graph = primref.load(f"{EXAMPLE}.pt2")
    lowered = primref.decompose(graph, rules={aten.relu.default: lambda x: aten.mul(x, aten.gt(x, 0))})
    assert "maximum" not in str(lowered)
    with pytest.raises(RuntimeError, match=r"the rule for aten\.relu\.default gives bool"):
        primref.decompose(graph, rules={"aten.relu": lambda x: aten.gt(x, 0)})
    with pytest.raises(ValueError, match="no data|not a value"):
        primref.decompose(graph, rules={"aten.relu": lambda x: aten.mul(x, np.ones(1, np.float32))})
    with pytest.raises(ZeroDivisionError):
        primref.decompose(graph, rules={"aten.relu": lambda x: 1 / 0})


def test_pictures(tmp_path):
    graph = primref.load(f"{EXAMPLE}.pt2")
    for extension, text in [("dot", graph.to_dot()), ("svg", graph.to_svg()), ("html", primref.to_html(graph))]:
        assert "index_select" in text
        assert primref.save(graph, tmp_path / f"graph.{extension}")[0].read_text() == text
    assert "aten.gt.Scalar" not in primref.to_html(graph)
    assert "aten.gt.Scalar" in primref.to_html(graph, rules={"aten.relu": lambda x: aten.mul(x, aten.gt.Scalar(x, 0))})


def test_the_stubs_cover_the_extension():
    stubs = Path(primref.__file__).with_name("_core.pyi").read_text()
    classes = [member for _, member in inspect.getmembers(primref._core, inspect.isclass)]
    names = [name for owner in [primref._core, *classes] for name in vars(owner) if not name.startswith("_")]
    assert [name for name in names if f" {name}(" not in stubs and f"class {name}:" not in stubs] == []


def test_the_custom_rule_example_runs():
    output = subprocess.check_output([sys.executable, "examples/custom_rule.py"], cwd=ROOT, text=True)
    assert "where.self" in output


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_a_uint64_beyond_int64_keeps_its_magnitude(backend):
    values = [2**63 + 5, 2**64 - 1]
    x = np.array(values, np.uint64)
    assert primref.from_dlpack(x).tolist() == values
    graph = primref.trace(lambda x: aten.cumsum.default(x, 0, dtype="float64"), x)
    assert primref.run(graph, x, backend=backend).tolist() == [2.0**63, 3 * 2.0**63]
    with pytest.raises(NotImplementedError, match=f"holds {values[0]}"):
        aten.item.default(x[:1])
