"""The corners of `torch.export`'s schema, and dynamic sizes."""

import primref
import primref.torch
import pytest
import torch
from project import SHARED, needs_shared
from safetensors.torch import load_file
from torch.export import Dim
from torch.utils import _pytree as pytree

pytestmark = pytest.mark.filterwarnings("ignore")


class Program(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.weight = torch.nn.Parameter(torch.ones(4, 4), requires_grad=False)

    def forward(self, x):
        return self.function(x, self.weight)


@pytest.fixture
def lowered(tmp_path):
    """A function of `x` and a frozen weight, lowered: as a graph, and as the module of a written archive."""

    def lower(function, rows=None, **options):
        program = torch.export.export(Program(function), (torch.ones(6, 4),), dynamic_shapes=({0: rows},))
        torch.export.save(program, tmp_path / "a.pt2")
        graph = primref.decompose(primref.load(tmp_path / "a.pt2"), **options)
        primref.save(graph, tmp_path / "b.pt2")
        return graph, torch.export.load(tmp_path / "b.pt2").module()

    return lower


def test_what_an_export_has_assumed_of_its_sizes_is_checked(lowered):
    graph, module = lowered(lambda x, _: x + 1 if x.shape[0] % 2 == 0 else x - 1, Dim.AUTO)
    assert primref.run(graph, torch.ones(8, 4)).tolist() == module(torch.ones(8, 4)).tolist() == [[2] * 4] * 8
    with pytest.raises(RuntimeError, match="exported only for inputs with"):
        primref.run(graph, torch.ones(7, 4))
    with pytest.raises(AssertionError, match="Guard failed"):
        module(torch.ones(7, 4))


def test_a_broken_range_constraint_is_named(lowered):
    graph, _ = lowered(lambda x, _: x * 2, Dim("rows", min=3, max=9))
    with pytest.raises((ValueError, RuntimeError), match=r"'x'.* 10.* 9"):
        primref.run(graph, torch.ones(10, 4))


@pytest.mark.parametrize(
    "function", [lambda x, _: x[: x.shape[0] >> 1] + 1, lambda x, _: torch.full((2,), x.shape[0] > 5)]
)
def test_size_operators(lowered, function):
    graph, module = lowered(function, Dim.AUTO)
    for x in (torch.rand(4, 4), torch.rand(9, 4)):
        torch.testing.assert_close(torch.from_dlpack(primref.run(graph, x)), function(x, None))
        torch.testing.assert_close(module(x), function(x, None))


def test_a_write_through_an_unknown_view_is_kept(lowered):
    def function(x, _):
        y = x.clone()
        torch.linalg.diagonal(y).add_(1)
        return y

    torch.testing.assert_close(lowered(function)[1](torch.ones(6, 4)), function(torch.ones(6, 4), None))


def test_an_autocast_region_passes_through(lowered):
    def function(x, weight):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            y = x @ weight
        return y.float()

    x = torch.rand(6, 4)
    torch.testing.assert_close(lowered(function)[1](x), function(x, torch.ones(4, 4)))


def test_a_frozen_parameter_stays_frozen(lowered):
    assert not lowered(lambda x, weight: x @ weight)[1].weight.requires_grad


@torch.library.custom_op("primref_tests::double_into", mutates_args=["target"])
def double_into(x: torch.Tensor, target: torch.Tensor) -> None:
    target.copy_(x * 2)


def test_a_custom_op_that_writes_has_no_functional_form(lowered):
    def function(x, _):
        double_into(x, y := torch.zeros_like(x))
        return y + 1

    assert lowered(function)[1](torch.ones(6, 4)).unique().tolist() == [3]
    with pytest.raises(NotImplementedError, match="writes in place"):
        lowered(function, functional=True)


@pytest.mark.parametrize("role, copies", [("buffer", 0), ("constant", 1)])
def test_a_write_to_state_outside_the_state_dict_lasts(role, copies):
    class Counter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.total = torch.nn.Buffer(torch.zeros(2), persistent=False) if role == "buffer" else torch.zeros(2)

        def forward(self, x):
            return self.total.add_(x) * 2

    x = torch.ones(2)
    program = primref.torch.decompose(torch.export.export(Counter(), (x,)), "core-aten")
    assert [node.target for node in program.graph.nodes].count(torch.ops.aten.copy_.default) == copies
    module = program.module()
    assert (module(x) + 2).tolist() == module(x).tolist()


def test_names_that_python_reserves(tmp_path):
    graph = primref._core.trace(primref.ops.aten.sub.Tensor, ["in", "self"], (torch.ones(2), torch.ones(2)))
    primref.save(graph, tmp_path / "a.pt2")
    assert torch.export.load(tmp_path / "a.pt2").module()(torch.ones(2), torch.zeros(2)).tolist() == [1, 1]


def test_a_large_complex_number_is_not_infinite():
    x = torch.tensor([3e38 + 3e38j, complex(1, float("inf"))])
    assert primref.ops.aten.isinf.default(x).tolist() == x.isinf().tolist() == [False, True]


def test_a_graph_for_the_accelerator_becomes_an_archive_with_the_hosts_conversions(lowered):
    def function(x, weight):
        return weight[x.argmax(1)], x.argmax(1) * 3

    x = torch.rand(6, 4)
    torch.testing.assert_close(lowered(function, to="accelerator")[1](x), function(x, torch.ones(4, 4)))


@needs_shared
@pytest.mark.parametrize("target", ["prims", "core-aten"])
@pytest.mark.parametrize("name", ["llama", "gcn", "gat", "moe"])
def test_a_model_is_lowered_once_and_runs_at_other_sizes(name, target):
    program = torch.export.load(SHARED / "models" / f"{name}.pt2")
    graph = primref.decompose(primref.load(SHARED / "models" / f"{name}.pt2"), target)
    examples = load_file(SHARED / "models" / f"{name}.inputs.safetensors")
    declared = {one.name: one.value.shape for one in graph.inputs if one.role == "input" and one.name in examples}
    executor, compared = primref.Executor(graph), 0
    for scale in (0, 0.5, 1.7):
        inputs = {}
        for key, shape in declared.items():
            x = examples[key]
            for dim in (dim for dim, size in enumerate(shape) if not isinstance(size, int)):
                x = x.index_select(dim, torch.arange(max(1, int(x.shape[dim] * scale))) % x.shape[dim])
            inputs[key] = x
        if "e" in inputs:
            inputs["e"] = inputs["e"] % len(inputs["x"])
        flat = [inputs.get(key, key) for key in program.graph_signature.user_inputs]
        args, kwargs = pytree.tree_unflatten(flat, program.call_spec.in_spec)
        try:
            expected = pytree.tree_leaves(program.module()(*args, **kwargs))
        except (AssertionError, RuntimeError):
            continue
        actual = [torch.from_dlpack(x) for x in pytree.tree_leaves(executor.run(**inputs))]
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)
        compared += 1
    assert compared >= 2
