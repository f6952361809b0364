"""`primref.torch` beside `run_decompositions()`: what it takes, what it keeps, and what can follow it."""

import collections
import io

import primref
import primref.torch
import pytest
import torch
from exports import Function, export
from torch import nn
from torch.fx import traceback

Pair = collections.namedtuple("Pair", "first second")
library = torch.library.Library("bridge", "DEF")
library.define("nested(Tensor x, int[][] sizes, float[][] scales) -> Tensor")
library.impl("nested", lambda x, sizes, scales: x * scales[0][1] + sizes[1][0], "CompositeExplicitAutograd")
library.define("with_list(Tensor x) -> (Tensor, Tensor[], Tensor)")
library.impl("with_list", lambda x: (x + 1, [x + 2, x + 3], x + 4), "CompositeExplicitAutograd")


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.GELU())
        self.head = nn.Linear(8, 3)

    def forward(self, x, *, scale):
        with traceback.annotate({"stage": 1}):
            hidden = self.block(x)
        return {"scores": self.head(hidden).softmax(-1) * scale, "rows": x.shape[0]}


@pytest.fixture(scope="module")
def network():
    shapes = {"x": {0: torch.export.Dim("rows", max=50)}, "scale": None}
    with traceback.preserve_node_meta():
        return torch.export.export(Network(), (torch.randn(5, 4),), {"scale": torch.tensor(2.0)}, dynamic_shapes=shapes)


def assert_runs_like(program, module):
    x, scale = torch.randn(7, 4), torch.tensor(3.0)
    actual = module(x, scale=scale)
    torch.testing.assert_close(actual["scores"], program.module()(x, scale=scale)["scores"])
    assert actual["rows"] == 7


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.max(0),
        lambda x: Pair(x + 1, [x * 2, None, 3]),
        lambda x: torch.ops.bridge.nested(x, [[1], [2, 3]], [[0.5, 2.0]]),
        lambda x: [y * 2 for y in torch.ops.bridge.with_list(x)[1]] + [torch.ops.bridge.with_list(x)[2]],
        lambda x: (x > 0) & (x.shape[0] > 8),
        lambda x: 100 // (x.abs() + 1),
    ],
)
def test_it_takes_what_pytorch_takes(function):
    x = torch.randn(6, 4)
    actual, expected = primref.torch.decompose(export(function, x, dynamic=True)).module()(x), function(x)
    assert type(actual) is type(expected)
    torch.testing.assert_close(actual, expected)


def test_a_call_whose_result_is_unused_still_refuses():
    x, at = torch.ones(3), torch.tensor([1])
    lowered = primref.torch.decompose(export(lambda x, at: (x[at], x + 1)[1], x, at), "core-aten").module()
    assert lowered(x, at).tolist() == [2, 2, 2]
    with pytest.raises((IndexError, RuntimeError)):
        lowered(x, at + 5)


def test_a_named_tuple_can_be_an_input():
    program = torch.export.export(
        Function(lambda pair: pair.first - pair.second), (Pair(torch.ones(2), torch.ones(2)),)
    )
    assert primref.torch.decompose(program).module()(Pair(torch.ones(2) * 3, torch.ones(2))).tolist() == [2, 2]


def test_the_signature_the_ranges_and_the_metadata_are_kept(network):
    lowered = primref.torch.decompose(network, "core-aten")
    assert lowered.call_spec == network.call_spec
    assert lowered.range_constraints == network.range_constraints
    assert lowered.example_inputs is network.example_inputs
    assert lowered.graph_signature.input_specs == network.graph_signature.input_specs
    assert lowered.dialect == "ATEN"
    first = next(node for node in network.graph.nodes if node.target is torch.ops.aten.layer_norm.default)
    (replaced,) = lowered.graph.find_nodes(op="call_function", target=torch.ops.aten.native_layer_norm.default)
    assert replaced.meta["stack_trace"] == first.meta["stack_trace"]
    assert replaced.meta["nn_module_stack"] == first.meta["nn_module_stack"]
    assert replaced.meta["custom"] == first.meta["custom"] | {"stage": 1, "primref_origin": "aten.layer_norm.default"}
    assert str(replaced.meta["val"][0].shape) == str(first.meta["val"].shape)


@pytest.mark.parametrize("target", ["prims", "core-aten", "explicit"])
def test_the_result_saves_loads_unflattens_and_lowers_again(network, target):
    lowered = primref.torch.decompose(network, target)
    torch.export.save(lowered, file := io.BytesIO())
    file.seek(0)
    for module in (
        torch.export.load(file).module(),
        torch.export.unflatten(lowered),
        lowered.run_decompositions().module(),
    ):
        assert_runs_like(network, module)


def test_the_result_goes_through_aot_inductor(network, tmp_path):
    lowered = primref.torch.decompose(network, "core-aten")
    package = torch._inductor.aoti_compile_and_package(lowered, package_path=str(tmp_path / "model.pt2"))
    assert_runs_like(network, torch._inductor.aoti_load_package(package))


def test_the_result_goes_through_onnx():
    pytest.importorskip("onnxscript")
    model, x = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.SiLU()).eval(), torch.randn(2, 1, 5, 5)
    converted = torch.onnx.export(primref.torch.decompose(export(model, x), "core-aten"), verbose=False)
    torch.testing.assert_close(converted(x)[0], model(x))


def test_the_result_goes_through_executorch(network):
    exir = pytest.importorskip("executorch.exir")
    assert_runs_like(network, exir.to_edge(primref.torch.decompose(network, "core-aten")).exported_program().module())


@pytest.mark.parametrize("target", ["prims", "core-aten", "explicit"])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, far: (x.to("meta") + 1, x + 1),
        lambda x, far: (far.tril(), x.tril()),
        lambda x, far: (far * x.sum(), far.clone().copy_(x), x.to(far)),
        lambda x, far: (torch.ones_like(far, device="cpu") + x, torch.zeros(3, device="meta"), torch.zeros(3)),
    ],
)
def test_each_tensor_stays_on_its_device(function, target):
    inputs = torch.randn(3, 3), torch.ones(3, 3, device="meta")
    lowered = primref.torch.decompose(export(function, *inputs), target)
    declared = [value.device for value in lowered.graph.output_node().meta["val"]]
    assert declared == [y.device for y in function(*inputs)]
    torch.testing.assert_close(lowered.module()(*inputs), function(*inputs))


def test_a_runner_is_called_like_the_module(network):
    assert_runs_like(network, primref.torch.Runner(network))
    with pytest.raises(TypeError, match="takes arguments of the form"):
        primref.torch.Runner(network)(torch.randn(7, 4))


def test_a_runner_reads_and_writes_the_programs_own_weights():
    program = export(nn.BatchNorm1d(2, momentum=1.0), torch.randn(4, 2))
    run = primref.torch.Runner(program)
    program.state_dict["weight"].data.zero_()
    assert run(torch.tensor([[1.0, 2.0]]).repeat(4, 1)).count_nonzero() == 0
    assert program.state_dict["running_mean"].tolist() == [1, 2]


@pytest.mark.parametrize("dynamic", [False, True])
def test_torch_compile_trains_on_the_cpu_backend(dynamic):
    model = nn.Sequential(nn.Linear(4, 3), nn.Tanh())
    for rows in (5, 7):
        x = torch.randn(rows, 4)
        losses = [run(x).square().sum() for run in (torch.compile(model, backend="primref", dynamic=dynamic), model)]
        torch.testing.assert_close(*[(loss, *torch.autograd.grad(loss, model.parameters())) for loss in losses])


def test_torch_compile_hands_the_lowered_graph_to_a_compiler():
    seen = []

    def compiler(graph):
        seen.append(graph)
        return primref.Executor(graph, "reference").run

    def function(x, at):
        return x.index_select(0, at).softmax(-1), x.add_(1)

    backend = primref.torch.compile_backend({"ops": ["explicit"], "asserts": "output"}, compiler)
    compiled, x, at = torch.compile(function, backend=backend), torch.randn(3, 2), torch.tensor([2])
    torch.testing.assert_close(compiled(x.clone(), at), function(x.clone(), at))
    assert [primref.check(graph, {"ops": ["explicit"], "asserts": "output"}) for graph in seen] == [[]]
    with pytest.raises(RuntimeError, match="checks has failed"):
        compiled(x.clone(), at + 1)
