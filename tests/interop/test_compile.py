"""`torch.compile(backend="primref")` on ordinary code, and the fallback to PyTorch that it shares with `Runner`."""

import copy
import warnings

import primref
import primref.torch
import pytest
import torch
from exports import export, outcome
from sweep import compiled_programs
from torch import nn, randn, tensor
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

STRICT = primref.torch.compile_backend(fallback=False)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)


def assigned(x):
    y = x * tensor([1.0, 2, 3, 4])
    y[0] = 7
    return y


region = torch.compiler.nested_compile_region(lambda x: x.tanh() + x)


@pytest.mark.parametrize(
    ("function", "others"),
    [
        (assigned, [()]),
        (lambda x, t: (x / t).softmax(0).clamp(max=t), [(0.7,), (0.9,), (0.3,)]),
        (lambda x, by: x.roll(by, 0) + by, [(2,), (3,), (-2,)]),
        (lambda x: region(region(x)), [()]),
        (lambda x: torch.cond(x.sum() > 0, assigned, torch.sin, (x.abs(),)), [()]),
    ],
    ids=["constants", "float", "negative", "region", "constant_in_a_branch"],
)
def test_ordinary_code_compiles_whole(function, others):
    compiled, x = torch.compile(function, backend=STRICT), randn(4, requires_grad=True)
    for rest in others:
        results = [run(x, *rest) for run in (compiled, function)]
        assert_close(*[(y, torch.autograd.grad(y.square().sum(), x)) for y in results])


@pytest.mark.parametrize("target", ["prims", "explicit"])
def test_outputs_that_are_views_stay_views_at_a_second_size(target):
    def function(x):
        y = x * 2
        return x.chunk(2, -1)[1], y[y.shape[0] // 2 :], y.T[1:]

    compiled = torch.compile(function, backend=primref.torch.compile_backend(target))
    for size in (4, 6):
        x = randn(2, size, size)[1]
        got, want = compiled(x), function(x)
        assert_close(got, want, check_stride=True)
        assert [y.storage_offset() for y in got] == [y.storage_offset() for y in want]
        assert got[0].data_ptr() == want[0].data_ptr()
        assert got[1].untyped_storage().data_ptr() == got[2].untyped_storage().data_ptr()


@pytest.mark.parametrize("changed", ["input", "output"])
def test_autograd_notices_a_change_to_what_the_backward_pass_needs(changed):
    w, x = torch.ones(3, requires_grad=True), torch.ones(3)
    product, power = torch.compile(lambda: (w * x, w.exp()), backend=STRICT)()
    (x if changed == "input" else power).mul_(2)
    with pytest.raises(RuntimeError, match="inplace"):
        (product + power).sum().backward()


def test_a_checkpoint_within_the_graph_draws_the_same_mask_in_both_passes():
    def block(x):
        x = nn.functional.dropout(x, 0.0) + 0 * torch.rand_like(x)
        return checkpoint(lambda t: nn.functional.dropout(t, 0.5) * t, x, use_reentrant=False)

    x = torch.ones(256, requires_grad=True)
    y = torch.compile(block, backend=STRICT)(x)
    y.sum().backward()
    assert_close(x.grad, 2 * y)
    assert 0 < y.count_nonzero() < 256


@pytest.mark.parametrize(
    "norm", [nn.LayerNorm(8), nn.GroupNorm(2, 8), nn.BatchNorm1d(8)], ids=lambda m: type(m).__name__
)
def test_a_norm_keeps_its_float32_statistics_for_the_backward_pass(norm):
    """PyTorch records them as bfloat16, in which a mean of about 100 is off by a good part of the deviation."""
    x = (randn(5, 8) + 100).bfloat16().requires_grad_()
    gradients = [
        torch.autograd.grad(run(x), norm.weight, torch.ones_like(x))
        for run in (torch.compile(norm, backend=STRICT), norm)
    ]
    assert_close(*gradients, rtol=2e-2, atol=2e-2)


@pytest.mark.parametrize("foreach", [False, True])
def test_an_optimizer_steps_as_in_eager(foreach):
    def trained(wrap):
        weight = nn.Parameter(torch.arange(4.0))
        step = wrap(torch.optim.AdamW([weight], 0.1, foreach=foreach).step)
        for _ in range(2):
            weight.grad = weight.detach().cos()
            step()
        return weight

    assert_close(trained(torch.compile(backend=STRICT)), trained(lambda step: step))


def test_generated_programs_match_with_gradients_breaks_and_second_sizes():
    verdicts = {name: verdict(STRICT) for name, verdict in compiled_programs.entries(16, 0)}
    assert {name: found for name, found in verdicts.items() if found not in ("ok", None)} == {}
    assert list(verdicts.values()).count("ok") >= 10


@torch.library.custom_op("fallback::bump", mutates_args=["x"])
def bump(x: torch.Tensor, by: float) -> None:
    x.add_(by)


class Spectral(nn.Module):
    """Its undefined ops stand between writes, views, a size that depends on data, and a region without gradients."""

    def __init__(self):
        super().__init__()
        self.layer, self.total = nn.Linear(3, 3), nn.Buffer(torch.zeros(()))

    def forward(self, x):
        h = self.layer(x)
        row = h[0]
        values = torch.linalg.eigvalsh(h.T @ h)
        h.mul_(2)
        bump(row, 1.0)
        with torch.no_grad():
            self.total += torch.linalg.svdvals(h * 3).sum()
        return values * x.shape[0], row + h, x[1:]


def test_a_runner_leaves_undefined_ops_to_pytorch_and_says_so_once():
    model = Spectral()
    program = export(copy.deepcopy(model), randn(4, 3), dynamic=True)
    with pytest.warns(UserWarning, match="leaves .* to PyTorch") as notices:
        run = primref.torch.Runner(program)
    assert [all(op in str(one.message) for op in ("eigvalsh", "bump", "svdvals")) for one in notices] == [True]
    for x in (randn(4, 3), randn(7, 3)):
        got = run(x)
        assert_close(got, model(x), rtol=1e-4, atol=1e-4)
        assert got[2].data_ptr() == x[1].data_ptr()
    assert_close(program.state_dict["total"], model.total)
    with pytest.raises((AssertionError, RuntimeError, ValueError)):
        run(randn(4, 5))
    with pytest.raises(NotImplementedError, match=r"(?s)fallback is off.*no definition of fallback.bump"):
        primref.torch.Runner(program, fallback=False)


@pytest.mark.parametrize("to", ["prims", "explicit"])
def test_torch_compile_does_too_and_a_compiler_sees_none_of_them(to):
    seen = []

    def compiler(graph):
        seen.extend(node.is_known for node in graph.nodes)
        return primref.Executor(graph, "reference").run

    def function(x):
        return torch.linalg.eigvalsh(x.T @ x).exp() * x.shape[0] + x.sum(0)

    compiled, x = (
        torch.compile(function, backend=primref.torch.compile_backend(to, compiler), dynamic=True),
        randn(5, 3) / 3,
    )
    with pytest.warns(UserWarning, match="leaves aten._linalg_eigh.default to PyTorch") as notices:
        results = [run(x.requires_grad_()) for run in (compiled, function)]
        assert_close(*[(y, torch.autograd.grad(y.sum(), x)) for y in results], rtol=1e-4, atol=1e-4)
    assert sum("leaves" in str(one.message) for one in notices) == 1
    assert seen and all(seen)
    with pytest.raises(Exception, match="no definition of aten._linalg_eigh"):
        torch.compile(lambda x: function(x), backend=STRICT)(x)


def test_a_compiler_gets_the_undefined_ops_that_its_target_lists():
    seen = []
    target = {"ops": ["prims"], "unknown_ops": ["aten._linalg_eigh.default"]}
    backend = primref.torch.compile_backend(
        target, lambda graph: seen.append(graph) or torch.linalg.eigvalsh, fallback=False
    )
    assert_close(torch.compile(lambda x: torch.linalg.eigvalsh(x), backend=backend)(torch.eye(2)), torch.ones(2))
    assert [node.op for node in seen[0].nodes] == target["unknown_ops"]


def test_what_only_the_target_lacks_is_an_error():
    backend = primref.torch.compile_backend({"ops": ["prims"], "without": ["sin"]})
    with pytest.raises(Exception, match="the target does not take aten.sin"):
        torch.compile(lambda x: x.sin(), backend=backend)(torch.ones(2))


def test_sparse_tensors_stay_with_pytorch():
    def function(edges, weights, x):
        return torch.sparse.mm(torch.sparse_coo_tensor(edges, weights * 2, (3, 3)), x).relu()

    inputs = tensor([[0, 2], [1, 0]]), randn(2), randn(3, 2)
    with warnings.catch_warnings(action="ignore"):
        program = export(function, *inputs)
        assert_close(outcome(primref.torch.Runner(program), inputs), outcome(function, inputs))
    with pytest.raises(NotImplementedError, match="sparse_coo"):
        primref.torch.decompose(program)


def test_a_seed_repeats_the_draws_of_all_pieces_and_leaves_the_generator_alone():
    def function(x):
        first = torch.rand(3, 3)
        return first, torch.rand(3, 3) + 0 * torch.linalg.svdvals(first + x)

    with warnings.catch_warnings(action="ignore"):
        run, state = primref.torch.Runner(export(function, torch.eye(3)), seed=5), torch.get_rng_state()
    first, second = run(torch.eye(3))
    assert not torch.equal(first, second)
    assert_close(run(torch.eye(3)), (first, second))
    assert torch.equal(torch.get_rng_state(), state)
