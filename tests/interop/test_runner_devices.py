"""Where `Runner` and `torch.compile` run, and which weights they read. Fake tensors stand in for a GPU's, and the
emulation runs those programs on tensors of the host. The GPU bundle has the same for real ones."""

import primref.torch
import pytest
import torch
from exports import Function, export
from primref._fx.placement import Placement
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close

GPU = torch.device("cuda:0")


def on_fake_gpu(function, *inputs, on_cpu=(), device=GPU):
    """`function` takes the device first. The inputs at the places `on_cpu` stay on the CPU."""
    with FakeTensorMode(allow_non_fake_inputs=True):
        fakes = [
            torch.empty(x.shape, dtype=x.dtype, device="cpu" if place in on_cpu else device)
            for place, x in enumerate(inputs)
        ]
    return torch.export.export(Function(lambda *given: function(device, *given)), tuple(fakes))


def placement_of(program, backend=None):
    return Placement.of_module(program.graph_module, program.graph.output_node().args[0], backend)


def test_the_backend_follows_the_tensors():
    x = torch.ones(3)
    assert placement_of(export(torch.sin, x)).backend == "cpu"
    assert placement_of(export(torch.sin, x), "reference").backend == "reference"
    for name in ("cuda:0", "cuda:1"):
        program = on_fake_gpu(lambda _, x: x.sin(), x, device=name)
        assert placement_of(program).backend == name
    if not torch.cuda.is_available():
        with pytest.raises(OSError, match="cuda backend"):
            primref.torch.Runner(program)


def test_a_program_may_return_nothing():
    def function(x):
        x.add_(1)
        return ()

    x = torch.zeros(2)
    assert primref.torch.Runner(export(function, x))(x) == () and x.tolist() == [1, 1]


def moved_and_written(device, x, scale):
    copy = scale.to(device, copy=device == "cpu").add_(1)
    return x * copy, x * scale


@pytest.mark.parametrize(
    ("function", "back"),
    [
        (lambda device, x, scale: x * scale, []),
        (lambda device, x, scale: (x * (scale + 1).neg(), scale * 2), [1]),
        (lambda device, x, scale: x + torch.arange(4).to(device) * scale, []),
        (lambda device, x, scale: (x * x).cpu() + scale, [0]),
        (lambda device, x, scale: x * torch.tensor(2.5) + torch.tensor([1.0, 2, 3, 4]).to(device), []),
        (moved_and_written, []),
    ],
)
def test_a_few_tensors_on_the_cpu_do_not_cut_the_graph(function, back):
    x, scale = torch.randn(3, 4), torch.tensor(3.0)
    program = on_fake_gpu(function, x, scale, on_cpu=[1])
    assert placement_of(program).moved_outputs == back
    expected = function("cpu", x, scale)
    assert_close(primref.torch.Runner(program, "cuda-emulated", fallback=False)(x, scale), expected)
    assert scale == 3


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda device, x, table: x * table.sum(), "does not copy all of"),
        (lambda device, x, table: x + x.to("cuda:1").to(device), "on one GPU"),
    ],
)
def test_what_a_copy_would_spoil_is_refused(function, reason):
    with pytest.raises(NotImplementedError, match=reason):
        placement_of(on_fake_gpu(function, torch.ones(3), torch.ones(5000), on_cpu=[1]))


def test_an_input_on_the_cpu_is_written_and_viewed_where_it_is():
    def function(_, x, counts):
        return x * counts.add_(1), counts.unsqueeze(0)

    x, counts = torch.randn(2), torch.ones(())
    program = on_fake_gpu(function, x, counts, on_cpu=[1])
    with pytest.raises(NotImplementedError, match="primref cannot write"):
        primref.torch.Runner(program, "cuda-emulated", fallback=False)
    with pytest.raises(NotImplementedError, match="would not share memory"):
        placement_of(on_fake_gpu(lambda _, x, counts: (x + 1, counts.unsqueeze(0)), x, counts, on_cpu=[1]))
    with pytest.warns(match="to PyTorch"):
        product, view = primref.torch.Runner(program, "cuda-emulated")(x, counts)
    assert_close(product, x * 2)
    assert counts == 2 and view.data_ptr() == counts.data_ptr()


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
@pytest.mark.parametrize(
    "change",
    [
        lambda weight: weight.mul_(2),
        lambda weight: weight.data.mul_(2),
        lambda weight: setattr(weight, "data", torch.randn_like(weight)),
        lambda weight: setattr(weight, "data", weight.data.T),
        lambda weight: setattr(weight, "data", weight.data.conj()),
        lambda weight: weight.set_(torch.randn(20, dtype=weight.dtype)[4:].view(4, 4)),
    ],
)
def test_a_runner_sees_a_weight_that_has_changed(change, dtype):
    model, x = torch.nn.Linear(4, 4, dtype=dtype), torch.randn(2, 4, dtype=dtype)
    program = export(model, x)
    weight, bias = program.state_dict["weight"], program.state_dict["bias"]
    run = primref.torch.Runner(program)
    with torch.no_grad():
        for _ in range(3):
            assert_close(run(x), x @ weight.T + bias)
            change(weight)


@pytest.mark.parametrize(
    "change",
    [
        lambda weight: setattr(weight, "data", weight.data[:2]),
        lambda weight: setattr(weight, "data", weight.data.view(torch.int32)),
        lambda weight: weight.untyped_storage().resize_(0),
    ],
)
def test_a_runner_refuses_a_weight_that_no_longer_fits(change):
    program, x = export(torch.nn.Linear(4, 4).requires_grad_(False), torch.ones(4)), torch.ones(4)
    run = primref.torch.Runner(program)
    run(x)
    change(program.state_dict["weight"])
    with pytest.raises(ValueError, match="p_weight|has no memory"):
        run(x)
