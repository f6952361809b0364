"""Sizes that depend on data, padded to their bounds, beside eager PyTorch."""

import primref
import primref.torch
import pytest
import torch
from exports import export, outcome, runner, saved_and_loaded
from torch.nn import functional

STATIC = {"ops": ["explicit"], "static_shapes": True}
TARGETS = [STATIC, STATIC | {"asserts": "output"}, "accelerator", "stablehlo"]


def count_of(mask, most):
    count = mask.sum().item()
    torch._check(count >= 0)
    torch._check(count <= most)
    return count


def extremes(x):
    rows = torch.cat([x[x[:, 0] > 0], x[:1]])
    return rows.amax(0), rows.amin(0), rows.mean(0), rows.softmax(0), rows.argmax(0)


def experts(x):
    first = count_of(x[:, 0] > 0, 6)
    low, high = x.split([first, 6 - first])
    return torch.cat([low @ x[:4], high.sin()])


def messages(x):
    source, target = (x[:4] > 0).nonzero().unbind(1)
    sums = x.index_add(0, target, x[source])
    largest = x.scatter_reduce(0, target[:, None].expand(-1, 4), x[source], "amax", include_self=False)
    return sums, largest, x.index_put((source, target), x[source, target] * 2)


def outer(x):
    pairs = x[x > 0][:, None] * x[x < 0]
    return pairs.flatten(), pairs.t().reshape(-1).cumsum(0), pairs.sum()


def window(x):
    start = count_of(x[0] > 0, 4)
    y = x.clone()
    y[start : start + 2] = 7
    return y, x[start:], x[:start:2], start


def branches(x):
    rows = x[x[:, 0] > 0]
    return torch.cond(x[0, 1] > 0, lambda r: r.sum(0), lambda r: r.cos().sum(0), (rows,))


def loop(x):
    rows = x[x[:, 0] > 0]
    start = (torch.tensor(0), torch.zeros(4))
    return torch.while_loop(lambda i, _: i < 3, lambda i, total: (i + 1, total + rows.sum(0) * i), start)


def convolved(x):
    signal = torch.cat([x[x > 0], x[0]])[None, None]
    return functional.conv1d(signal, x[None, None, 1, :3], padding=1, stride=2)


PROGRAMS = {
    "masked": lambda x: x[x > 0],
    "positions": lambda x: (x > 0).nonzero(),
    "sums": lambda x: (x[x > 0].sum(), x[x > 0].prod(), x[x > 0].log().sum(), (x[x > 0] > 0).all()),
    "sorted": lambda x: (*x[x > -0.5].sort(), *x[x > 0].sort(descending=True)),
    "gram": lambda x: x[x[:, 0] > 0].t() @ x[x[:, 0] > 0],
    "joined": lambda x: torch.cat([x[x > 0], x[0], x[x < 0], x[1]]),
    "divided": lambda x: 100 // (x * 9).int()[(x * 9).int() != 0],
    "scaled": lambda x: x * x[0, 0].item(),
    "distinct": lambda x: x.round().int().unique(return_counts=True),
    "filled": lambda x: x.masked_scatter(x > 0, -x),
} | {program.__name__: program for program in (extremes, experts, messages, outer, window, branches, loop, convolved)}


def samples():
    torch.manual_seed(0)
    return [torch.randn(6, 4), torch.randn(6, 4), torch.rand(6, 4) + 0.2, -torch.rand(6, 4) - 0.6]


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_padded_program_is_static_and_agrees(name):
    source = saved_and_loaded(export(PROGRAMS[name], samples()[0]))
    for target in TARGETS:
        if (name, target) == ("scaled", "accelerator"):
            continue  # A Python float is a float64.
        graph = primref.Graph.from_json(primref.decompose(source, target).to_json())
        assert '"symbols"' not in graph.to_json()
        for x in samples():
            expected = outcome(PROGRAMS[name], (x,))
            torch.testing.assert_close(outcome(runner(graph, "reference"), (x,)), expected, equal_nan=True)


def test_pytorch_runs_a_padded_program_with_the_hosts_part():
    lowered = primref.torch.decompose(export(outer, samples()[0]), STATIC).module()
    for x in samples():
        torch.testing.assert_close(lowered(x), outer(x))


def test_a_padded_output_names_its_true_size():
    graph = primref.decompose(primref.torch.to_graph(export(PROGRAMS["positions"], samples()[0])), STATIC)
    positions, count = graph.outputs
    assert positions.shape == (24, 2)
    assert graph.host_sizes == {positions.name: [count.name, None]}


def test_an_index_is_checked_only_where_it_is_no_padding():
    def lookup(table, at):
        return table[at[at < 50]]

    table = torch.arange(3.0)
    run = runner(primref.decompose(primref.torch.to_graph(export(lookup, table, torch.tensor([0, 1]))), STATIC), "cpu")
    assert run(table, torch.tensor([99, 2]))[0].tolist() == [2.0]
    with pytest.raises((IndexError, RuntimeError)):
        run(table, torch.tensor([9, 2]))


def test_a_size_without_a_bound_is_refused_by_its_node():
    def ones(count):
        length = count.item()
        torch._check(length >= 0)
        return torch.ones(length)

    with pytest.raises(NotImplementedError, match=r"node 'ones.*has no bound"):
        primref.decompose(primref.torch.to_graph(export(ones, torch.tensor(3))), STATIC)
