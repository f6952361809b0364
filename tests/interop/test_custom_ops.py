"""Other people's ops: those that write or have effects pass through, and those with a rule are lowered."""

import primref
import primref.torch
import pytest
import torch
from exports import assert_keeps_meaning, export, ops_in, outcome, runner
from primref.ops import aten

pytestmark = pytest.mark.filterwarnings("ignore")

X = torch.arange(6.0).reshape(2, 3)
LOG = []


def register_accumulate(name):
    @torch.library.custom_op(f"custom::{name}", mutates_args=["total"])
    def accumulate(total: torch.Tensor, x: torch.Tensor, scale: float) -> torch.Tensor:
        before = total.clone()
        total.add_(x, alpha=scale)
        return before

    accumulate.register_fake(lambda total, x, scale: torch.empty_like(total))
    return getattr(torch.ops.custom, name).default


def accumulate_rule(total, x, scale):
    before = aten.clone(total)
    aten.add_(total, x, alpha=scale)
    return before


OPAQUE, DEFINED, WRONG = map(register_accumulate, ["opaque", "defined", "wrong"])
primref.define_op(str(DEFINED._schema), accumulate_rule)
primref.define_op(str(WRONG._schema), lambda total, x, scale: aten.clone(total))


@torch.library.custom_op("custom::log", mutates_args=[])
def log(x: torch.Tensor, label: str) -> None:
    LOG.append((label, x.sum().item()))


log.register_fake(lambda x, label: None)
log.register_effect(torch._library.effects.EffectType.ORDERED)


def using(op):
    def function(x):
        y = x + 1
        return op(y[0], x[1], 2.0), y, op(x[0], y[0], 0.5)

    return function


@pytest.mark.parametrize("target", ["prims", "core-aten"])
def test_an_op_that_writes_passes_through_once_pytorch_has_functionalized_it(target):
    program = export(using(OPAQUE), X).run_decompositions({})
    assert "auto_functionalized" in program.graph_module.code
    lowered = primref.torch.decompose(program, target)
    assert "auto_functionalized" in lowered.graph_module.code
    torch.testing.assert_close(outcome(lowered.module(), (X,)), outcome(using(OPAQUE), (X,)))


def test_an_op_with_a_rule_is_lowered_and_run_like_any_other():
    source = assert_keeps_meaning(using(DEFINED), (X,))
    assert "custom.defined.default" in ops_in(source)
    assert "custom.defined.default" in ops_in(primref.decompose(source, {"ops": ["prims", "custom.defined"]}))
    total = X[0].clone()
    assert primref.ops.custom.defined(total, X[1], 2.0).tolist() == [0, 1, 2] and total.tolist() == [6, 9, 12]


def test_an_op_with_a_rule_is_lowered_once_pytorch_has_functionalized_it():
    graph = primref.decompose(primref.torch.to_graph(export(using(DEFINED), X).run_decompositions({})), functional=True)
    torch.testing.assert_close(outcome(runner(graph, "cpu"), (X,)), outcome(using(DEFINED), (X,)))


def test_a_rule_is_tested_against_its_kernel():
    primref.torch.assert_rule_matches(DEFINED, X[0], X[1], 3.0)
    with pytest.raises(AssertionError, match="not close"):
        primref.torch.assert_rule_matches(WRONG, X[0], X[1], 3.0)


@pytest.mark.parametrize(
    ("schema", "message"),
    [("relu(Tensor x) -> Tensor", "namespace of your own"), (str(DEFINED._schema), "defined already")],
)
def test_a_definition_needs_a_name_of_its_own(schema, message):
    with pytest.raises(ValueError, match=message):
        primref.define_op(schema, accumulate_rule)


@pytest.mark.parametrize("has_tokens", [False, True])
def test_effects_are_kept_in_order(has_tokens):
    def function(x):
        log(x, "first")
        log(x, "first")
        log(x * 2, "unused")
        return x + 1

    program = export(function, X).run_decompositions({}) if has_tokens else export(function, X)
    assert ("with_effects" in program.graph_module.code) == has_tokens
    lowered = primref.torch.decompose(program, "core-aten").module()
    LOG.clear()
    assert torch.equal(lowered(X), X + 1)
    assert LOG == [("first", 15), ("first", 15), ("unused", 30)]


@pytest.mark.parametrize(
    ("name", "rule", "expected"),
    [
        (
            "viewed",
            lambda x: aten.add.Tensor(x, aten.unsqueeze.default(primref.tensor([1.0, 2.0]), 1)),
            lambda x: x + torch.tensor([[1.0], [2.0]]),
        ),
        ("returned", lambda x: primref.tensor([1.0, 2.0]), lambda x: torch.tensor([1.0, 2.0])),
        (
            "masked",
            lambda x: aten.sum.default(aten.masked_select.default(x, aten.gt.Scalar(x, 0))),
            lambda x: x[x > 0].sum(),
        ),
    ],
)
def test_a_rule_with_constants_or_sizes_from_data_is_right_in_every_run(name, rule, expected):
    op = primref.define_op(f"repeated::{name}(Tensor x) -> Tensor", rule)
    executor = primref.Executor(primref.trace(lambda x: op(x), X))
    for x in (X, X - 2, X * 3, 4 - X):
        torch.testing.assert_close(torch.from_dlpack(executor.run(x)), expected(x))
