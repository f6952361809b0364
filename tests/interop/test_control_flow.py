"""`cond`, `while_loop`, `scan`, `map` and `associative_scan`, beside eager PyTorch."""

import primref
import primref.torch
import pytest
import torch
from exports import VERDICT, assert_keeps_meaning, export, ops_in, outcome
from torch._higher_order_ops import associative_scan, scan, while_loop
from torch._higher_order_ops import map as map_rows

pytestmark = pytest.mark.filterwarnings("ignore")


def table(rows, columns=3, sign=1):
    return sign * (torch.arange(rows * columns).reshape(rows, columns) % 7 + 1) / 4


def counter(x):
    return x.new_zeros((), dtype=torch.int64)


def branches(x):
    return torch.cond(x.sum() > 0, lambda x: (x.sigmoid(), x.t().sum(1)), lambda x: (x.relu() - 1, x[0] * 2), (x,))


def branch_by_size(x):
    return torch.cond(x.shape[0] > 4, lambda x: x[-1] + x.shape[0], lambda x: x[0] - 1, (x,))


def branch_on_derived_size(x):
    flat = x.flatten()
    return torch.cond(x.sum() > 0, lambda y: y.repeat(2) + y.shape[0], lambda y: torch.cat([y, -y]), (flat,))


def branches_of_different_sizes(x):
    return torch.cond(x.sum() > 0, lambda x: x[x > 1].clone(), lambda x: x[0] * 3, (x,)) + 1


def writes_within_a_branch(x):
    def edited(x):
        y = x * 2
        y[0] = 1
        y[1, [2, 0]] = 5
        y.t()[1].add_(y[:, 0])
        return y

    return torch.cond(x.sum() > 0, edited, torch.neg, (x,))


def loop(x):
    return while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y.sin() * x), (counter(x), x))


def loop_that_depends_on_data(x):
    return while_loop(lambda y: y.abs().max() < 40, lambda y: (y * 2,), (x,))


def loop_that_never_runs(x):
    return while_loop(lambda y: y.abs().max() > 99, lambda y: (y * 2,), (x,))[0].add_(1), x


def loop_that_indexes(x):
    def body(i, total):
        return i + 1, total + x.index_select(0, i[None])[0]

    return while_loop(lambda i, total: i < x.shape[0], body, (counter(x), x[0] * 0))[1]


def condition_that_indexes(x):
    def goes_on(i):
        return x.abs().flatten().index_select(0, i[None])[0] < 1

    return while_loop(goes_on, lambda i: (i + 1,), (counter(x),))


def scanned(x):
    return scan(lambda carry, row: (carry * 0.5 + row, (carry * row, row.argmax())), x[0] * 0, x)


def scanned_backwards_along_columns(x):
    return scan(lambda carry, column: (carry + column.sum(), column * carry), x.new_ones(()), x, dim=1, reverse=True)


def mapped(x):
    return map_rows(lambda row, whole: (whole @ row).softmax(0), x, x * 2)


def associative(x):
    def combine(a, b):
        return a[0] * b[0], b[0] * a[1] + b[1]

    return associative_scan(combine, (x / 2, x + 1), 0, combine_mode="pointwise")


def nested(x):
    def step(carry, row):
        grown = while_loop(lambda r: r.abs().sum() < 9, lambda r: (r * 2,), (row.clone(),))[0]
        picked = torch.cond(grown[0] > carry[0], lambda a, b: a + b, lambda a, b: a * 0.5 - b, (carry, grown))
        return picked, map_rows(lambda element: element * x.shape[0], grown)

    return scan(step, x[0] * 0, x)


PROGRAMS = [
    branches,
    branch_on_derived_size,
    branches_of_different_sizes,
    writes_within_a_branch,
    loop,
    loop_that_depends_on_data,
    loop_that_never_runs,
    loop_that_indexes,
    condition_that_indexes,
    scanned,
    scanned_backwards_along_columns,
    mapped,
    associative,
    nested,
]


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch._dynamo.reset()


@pytest.mark.parametrize("function", [branches, loop_that_indexes, scanned, associative, nested])
def test_with_static_sizes(function):
    assert_keeps_meaning(function, (table(6),), (table(6, sign=-1),))


@pytest.mark.parametrize("function", [*PROGRAMS, branch_by_size])
def test_with_dynamic_sizes(function):
    graph = assert_keeps_meaning(function, (table(6),), (table(9, 4, -1),), (table(2, 5),), dynamic=True)
    control_flow = {op for op in ops_in(primref.decompose(graph)) if op.startswith("higher_order.")}
    assert control_flow and control_flow <= {"higher_order.cond", "higher_order.while_loop"}


def test_an_associative_scan_rounds_as_eager_does():
    def running_sum(x):
        return associative_scan(lambda a, b: a + b, x, 0, combine_mode="pointwise")

    torch.manual_seed(0)
    program = export(running_sum, torch.ones(5, 2, dtype=torch.bfloat16), dynamic=True)
    graph = primref.decompose(primref.torch.to_graph(program))
    for length in (1, 2, 3, 4, 7, 8, 9, 100, 1000):
        x = (torch.rand(length, 2) + 1).bfloat16()
        assert torch.equal(torch.from_dlpack(primref.run(graph, x)), program.module()(x))


def test_a_kept_scan_has_its_region_lowered():
    program = export(mapped, table(4))
    lowered = primref.torch.decompose(program, keep=["higher_order.map_impl"])
    assert "aten.softmax.int" not in ops_in(primref.torch.to_graph(lowered))
    assert "higher_order.map_impl" in ops_in(primref.torch.to_graph(lowered))
    torch.testing.assert_close(lowered.module()(table(4)), mapped(table(4)))


def test_a_callers_rule_is_applied_once_within_a_scan():
    def twice(x):
        return primref.ops.aten.mul.Tensor(primref.ops.aten.relu(x), 2)

    graph = primref.torch.to_graph(export(lambda x: map_rows(torch.relu, x), table(2)))
    lowered = primref.decompose(graph, rules={"aten.relu.default": twice})
    assert primref.run(lowered, table(2)).tolist() == (table(2) * 2).tolist()


def writes_in_a_branch(x, state):
    return torch.cond(x.sum() > 0, lambda x, s: s[0].add_(x[0]) * 2, lambda x, s: x[1] + 1, (x, state)), state.sum()


def writes_in_a_loop(x, state):
    def body(i):
        state.mul_(2).add_(x)
        return (i + 1,)

    return while_loop(lambda i: i < 3, body, (counter(x),)), state.sum()


def writes_in_a_scan(x, state):
    def step(carry, row):
        state[1].add_(row)
        return carry + state[1], row * 2

    return scan(step, x[0] * 0, x), state.sum()


@pytest.mark.parametrize("function", [writes_in_a_branch, writes_in_a_loop, writes_in_a_scan])
def test_a_region_may_write_to_its_operands(function):
    with torch.no_grad():
        assert_keeps_meaning(function, (table(4), table(4)), (table(4, sign=-1), table(4)))


def picks(x, at):
    return torch.cond(x.sum() > 0, lambda x, at: x.index_select(0, at), lambda x, at: x[:2] * 2, (x, at))


def walks(x, at):
    def body(i, total):
        return i + 1, total + x.index_select(0, at.index_select(0, i[None]))[0]

    return while_loop(lambda i, total: i < 2, body, (counter(x), x[0] * 0))[1]


@pytest.mark.parametrize("function", [picks, walks])
def test_a_refusal_within_a_region_is_kept(function):
    good, bad = torch.tensor([1, 0]), torch.tensor([1, -1])
    graph = primref.torch.to_graph(export(function, table(4), good))
    for to in ("prims", "accelerator"):
        with pytest.raises(IndexError, match="index_select: index"):
            primref.run(primref.decompose(graph, to), table(4), bad)
    with_verdict = primref.decompose(graph, VERDICT)
    assert not any("assert" in op for op in ops_in(with_verdict))
    assert [primref.run(with_verdict, table(4), at)[-1].tolist() for at in (good, bad)] == [True, False]


def test_the_branch_not_taken_refuses_nothing():
    inputs = table(4, sign=-1), torch.tensor([1, 9])
    graph = primref.torch.to_graph(export(picks, table(4), torch.tensor([1, 0])))
    result, holds = primref.run(primref.decompose(graph, VERDICT), *inputs)
    assert holds.tolist() and result.tolist() == outcome(picks, inputs)[0].tolist()


def test_check_names_the_region_and_the_node():
    graph = primref.torch.to_graph(export(picks, table(4), torch.tensor([1, 0])))
    reasons = [misfit.reason for misfit in primref.check(graph, {"ops": ["prims", "aten.sum"]})]
    assert len(reasons) == 1 and reasons[0].startswith("in true_fn, node 'index_select'")


def test_a_target_may_rule_control_flow_out():
    graph = primref.torch.to_graph(export(loop, table(4)))
    with pytest.raises(NotImplementedError, match="does not take higher_order.while_loop"):
        primref.decompose(graph, {"ops": ["prims"], "without": ["higher_order.while_loop"]})


def test_bound_sizes_decide_a_branch():
    graph = primref.torch.to_graph(export(branch_by_size, table(6), dynamic=True))
    bound = primref.bind_sizes(graph, shapes={graph.inputs[0].name: [2, 3]})
    assert "higher_order.cond" not in ops_in(bound)
    assert primref.run(bound, table(2)).tolist() == (table(2)[0] - 1).tolist()


def test_a_written_archive_loads_and_decomposes(tmp_path):
    torch.export.save(export(nested, table(6), dynamic=True), tmp_path / "a.pt2")
    primref.save(primref.decompose(primref.load(tmp_path / "a.pt2"), "core-aten"), tmp_path / "b.pt2")
    program = torch.export.load(tmp_path / "b.pt2").run_decompositions()
    torch.testing.assert_close(outcome(program.module(), (table(5),)), outcome(nested, (table(5),)))
    again = primref.load(tmp_path / "b.pt2")
    torch.testing.assert_close(outcome(primref.Executor(again).run, (table(5),)), outcome(nested, (table(5),)))
