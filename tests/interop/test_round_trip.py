"""Programs that go from PyTorch through primref and back."""

import json
import subprocess
import sys

import primref
import primref.torch
import pytest
import torch
from project import EXAMPLE, RELEASES, ROOT, SHARED, TARGETS, primref_command
from torch.export import Dim

pytestmark = pytest.mark.filterwarnings("ignore")
MODELS = [EXAMPLE] + [path.with_suffix("") for path in sorted((SHARED / "models").glob("*.pt2"))]


class MetadataChecker(torch.fx.Interpreter):
    """Compares what each node claims with what it gives."""

    def __init__(self, module):
        super().__init__(module)
        self.symbols = {}

    def value_of(self, size, actual):
        if isinstance(size, int):
            return size
        expression = size.node._expr
        if expression.is_symbol:
            self.symbols.setdefault(expression, actual)
        return expression.subs(self.symbols)

    def run_node(self, node):
        actual, claimed = super().run_node(node), node.meta.get("val")
        if isinstance(actual, torch.Tensor) and node.op != "get_attr":
            assert actual.dtype == claimed.dtype, node
            assert list(actual.shape) == [
                self.value_of(*pair) for pair in zip(claimed.shape, actual.shape, strict=True)
            ], node
            for size, claim, stride in zip(actual.shape, claimed.stride(), actual.stride(), strict=True):
                assert size < 2 or not actual.numel() or self.value_of(claim, stride) == stride, node
        return actual


def test_the_core_aten_list_is_pytorchs():
    packets = {
        schema.name.removeprefix("aten::") for schema in torch._C._jit_get_all_schemas() if "aten::" in schema.name
    }
    packets = [getattr(torch.ops.aten, name) for name in packets if not name.startswith("__")]
    overloads = [getattr(packet, name) for packet in packets for name in packet.overloads()]
    defined = {op["name"] for op in json.loads(primref_command("ops", "--json").stdout) if op["core_aten"]}
    assert defined == {str(op) for op in overloads if torch.Tag.core in op.tags}


def test_an_unknown_op_passes_through():
    class Spectrum(torch.nn.Module):
        def forward(self, x, at):
            return torch.linalg.svdvals(x.index_select(0, at)).abs()

    inputs = torch.randn(3, 8), torch.tensor([2, 0])
    lowered = primref.torch.decompose(torch.export.export(Spectrum(), inputs))
    assert [node.op for node in primref.torch.to_graph(lowered).nodes if not node.is_known] == [
        "aten.linalg_svdvals.default"
    ]
    torch.testing.assert_close(lowered.module()(*inputs), Spectrum()(*inputs))


class Counter(torch.nn.Module):
    """Tied weights, a written buffer and input, a constant, keyword and fixed arguments, and a dict as the result."""

    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(9, 4)
        self.head = torch.nn.Linear(4, 9, bias=False)
        self.head.weight = self.table.weight
        self.register_buffer("counts", torch.zeros(9))
        self.register_buffer("scale", torch.tensor(2.0), persistent=False)

    def forward(self, ids, scratch, *, shift, label):
        self.counts.index_add_(0, ids, torch.ones(ids.shape[0]))
        scratch[1:] = shift
        rows = self.table(ids) * self.scale + torch.tensor([1.0, 2.0, 3.0, 4.0])
        return {"logits": self.head(rows), "large": ids[ids > 3], "size": ids.shape[0] * 2, "label": label}


def counter_inputs(count):
    return (torch.arange(count, dtype=torch.int32) % 9, torch.zeros(3)), {"shift": 5, "label": None}


@pytest.mark.parametrize("target", ["prims", "core-aten", *TARGETS], ids=lambda target: getattr(target, "stem", target))
def test_decompose_keeps_weights_state_and_dynamic_sizes(target):
    model = Counter()
    sizes = {"ids": {0: Dim("n")}, "scratch": None, "shift": None, "label": None}
    program = torch.export.export(model, *counter_inputs(6), dynamic_shapes=sizes)
    lowered = primref.torch.decompose(program, target)
    assert lowered.state_dict["head.weight"].data_ptr() == model.table.weight.data_ptr()
    assert primref.check(primref.torch.to_graph(lowered), target if isinstance(target, str) else None) == []

    twin, module = Counter(), lowered.module()
    twin.load_state_dict(model.state_dict())
    for count in (6, 11, 1):
        (args, kwargs), (twin_args, _) = counter_inputs(count), counter_inputs(count)
        torch.testing.assert_close(module(*args, **kwargs), twin(*twin_args, **kwargs))
        torch.testing.assert_close((args[1], module.counts), (twin_args[1], twin.counts))


def test_pytorchs_own_functional_form_is_read(tmp_path):
    model = Counter()
    torch.export.save(torch.export.export(model, *counter_inputs(6)).run_decompositions({}), tmp_path / "a.pt2")
    graph = primref.load(tmp_path / "a.pt2")
    assert sorted(graph.mutations) == ["b_counts", "scratch"]
    (ids, scratch), kwargs = counter_inputs(6)
    logits = primref.run(primref.decompose(graph), ids, scratch)[0]
    assert scratch.tolist() == [0, 5, 5]
    torch.testing.assert_close(torch.from_dlpack(logits), model(ids, scratch, **kwargs)["logits"])


def test_embedded_graphs_are_lowered_and_derived_sizes_survive():
    class Branch(torch.nn.Module):
        def forward(self, x, at):
            x = x.view(-1, 2, 3).sum(1)
            return torch.cond(x.sum() > 0, lambda x, at: x.index_select(0, at), lambda x, at: x[at].sin(), (x, at))

    at = torch.tensor([1, 0])
    program = torch.export.export(Branch(), (torch.ones(8, 3), at), dynamic_shapes=({0: 2 * Dim("half", min=2)}, None))
    lowered = primref.torch.decompose(program)
    assert "index_select.default" not in "".join(module.code for module in lowered.graph_module.modules())
    for x in (torch.rand(6, 3), -torch.rand(10, 3)):
        torch.testing.assert_close(lowered.module()(x, at), Branch()(x, at))


def test_a_traced_graph_becomes_a_program(tmp_path):
    x = primref.placeholder("float32", [primref.symbol("rows"), 3])
    graph = primref.trace(lambda x, row: (x[row], x[1:, ::2]), x, torch.tensor(0))
    primref.save(primref.decompose(graph), tmp_path / "traced.pt2")
    x = torch.randn(5, 3)
    torch.testing.assert_close(
        torch.export.load(tmp_path / "traced.pt2").module()(x, torch.tensor(-2)), (x[-2], x[1:, ::2])
    )


def test_a_lowered_program_still_refuses_a_negative_index():
    class Lookup(torch.nn.Module):
        def forward(self, x, at):
            return x.index_select(0, at)

    module = primref.torch.decompose(torch.export.export(Lookup(), (torch.ones(3), torch.tensor([1])))).module()
    with pytest.raises(RuntimeError, match=r"index must lie in \[0, 3\)"):
        module(torch.ones(3), torch.tensor([-1]))


@pytest.mark.parametrize("home", [ROOT, RELEASES[0]], ids=["current", "released"])
def test_the_example_runs(home):
    output = subprocess.check_output([sys.executable, home / "examples" / "torch_round_trip.py"], text=True)
    assert "index_put_" in output
