"""`primref.torch.to_jax` on JAX's default device, beside eager PyTorch."""

import copy
import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import primref.torch
import pytest
import torch
from exports import export
from torch import nn

CALLERS = pytest.mark.parametrize("wrap", [lambda function: function, jax.jit], ids=["direct", "jit"])


def assert_close(actual, expected):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs.detach(), rtol=1e-5, atol=1e-5)


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(7, 4)
        self.head = nn.Linear(4, 7)
        self.head.weight = self.words.weight
        self.register_buffer("counts", torch.zeros(7, dtype=torch.int64))

    def forward(self, batch, *, scale):
        self.counts.index_add_(0, batch["ids"], torch.ones_like(batch["ids"]))
        logits = self.head(nn.functional.gelu(self.words(batch["ids"]))) * scale + batch["bias"]
        return {"logits": logits, "best": [logits.argmax(-1), None]}


def counter(**options):
    model, batch = Counter(), {"ids": torch.tensor([1, 2]), "bias": torch.zeros(7)}
    sizes = {"batch": {"ids": [torch.export.Dim("length", max=9)], "bias": None}, "scale": None}
    program = torch.export.export(copy.deepcopy(model), (batch,), {"scale": torch.tensor(1.0)}, dynamic_shapes=sizes)
    return model, *primref.torch.to_jax(program, **options)


@CALLERS
@pytest.mark.parametrize("x64", [False, True])
def test_pytrees_state_and_sizes_work_on_any_device(wrap, x64):
    with jax.enable_x64(x64):
        model, function, state = counter()
        assert state.keys() == model.state_dict().keys() and state["head.weight"] is state["words.weight"]
        for ids in [3, 3, 5], [6], [0, 3, 1]:
            batch = {"bias": torch.randn(7), "ids": torch.tensor(ids)}
            outputs, state = wrap(function)(state, jax.tree.map(jnp.array, batch), scale=np.float32(2))
            assert_close(outputs, model(batch, scale=2))
        assert_close(state, dict(model.state_dict()))


@CALLERS
def test_a_false_verdict_is_an_error_on_any_device(wrap):
    batch = {"ids": jnp.array([1, 7]), "bias": jnp.zeros(7)}
    _, function, state = counter()
    with pytest.raises(Exception, match="PyTorch would refuse this call"):
        jax.block_until_ready(wrap(function)(state, batch, scale=jnp.ones(())))
    _, function, state = counter(checks=False)
    assert wrap(function)(state, batch, scale=jnp.ones(()))[0]["logits"].shape == (2, 7)


def test_decisions_are_exact_on_any_device():
    def decisions(x, divisor, at):
        return (
            (x / 41).long(),
            (x / divisor).floor(),
            (x * x).sqrt().int(),
            torch.zeros(9).index_copy(0, at, x),
            (x / 0 * 0).amax(),
        )

    inputs = torch.arange(1.0, 5000) * 41, torch.tensor(41.0), torch.arange(4999) % 7
    function, state = primref.torch.to_jax(export(decisions, *inputs))
    for ours, theirs in zip(function(state, *inputs)[0], decisions(*inputs), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_padded_outputs_are_cut():
    def positives(x):
        return x[x > 0], (x > 0).nonzero(), (x > 0).sum().item()

    x = torch.tensor([[1.0, -2], [3, 4]])
    function, state = primref.torch.to_jax(export(positives, x))
    (values, places, count), _ = function(state, x)
    assert_close((values, places), positives(x)[:2])
    (values, places, traced_count), _ = jax.jit(function)(state, x.numpy())
    assert_close((values.cut(), places.cut()), positives(x)[:2])
    assert count == traced_count == 3


def test_written_arguments_come_back_and_can_be_donated():
    def step(caches, at):
        caches[1][:, at] = 5
        return caches[0].sum()

    function, state = primref.torch.to_jax(
        export(step, [torch.ones(2), torch.ones(2, 3)], torch.tensor([1])), donate=True
    )
    caches = [jnp.ones(2), jnp.zeros((2, 3))]
    total, _, ((written, _), _) = function(state, caches, jnp.array([2]))
    assert total == 2 and written[0] is caches[0] and written[1].tolist() == [[0, 0, 5]] * 2
    assert caches[1].is_deleted() and not caches[0].is_deleted()


@CALLERS
def test_draws_follow_the_seed_and_the_state(wrap):
    program, x = export(nn.Dropout(), torch.ones(99)), jnp.ones(99)
    function, state = primref.torch.to_jax(program, seed=3)
    first, next_state = wrap(function)(state, x)
    assert (function(state, x)[0] == first).all()
    assert (function(next_state, x)[0] != first).any()
    assert (function(primref.torch.to_jax(program, seed=4)[1], x)[0] != first).any()


@dataclasses.dataclass
class Pair:
    low: torch.Tensor
    high: torch.Tensor


def test_it_composes_with_jax_and_with_pytorchs_own_pytrees():
    torch.export.register_dataclass(Pair, serialized_type_name="Pair")
    program = export(
        lambda pair: Pair(pair.high.bfloat16().float(), pair.low + pair.high), Pair(torch.ones(2), torch.ones(2))
    )
    function, state = primref.torch.to_jax(program)
    last = jax.jit(lambda pair: jax.lax.fori_loop(0, 5, lambda _, now: function(state, now)[0], pair))(
        Pair(jnp.zeros(2), jnp.ones(2))
    )
    assert last.high.tolist() == [8, 8]
    with jax.disable_jit():
        assert function(state, last)[0].high.tolist() == [13, 13]


def test_an_integer_argument_is_bound_or_traced():
    class Row(nn.Module):
        def forward(self, x, start):
            return x.narrow(0, start, 2) * start

    x = torch.arange(9.0)
    function, state = primref.torch.to_jax(
        torch.export.export(Row(), (x, 3), dynamic_shapes=(None, torch.export.Dim.DYNAMIC))
    )
    for call in function, jax.jit(function):
        assert_close(call(state, x.numpy(), 4)[0], Row()(x, 4))


def test_bad_calls_name_their_cause():
    _, function, state = counter()
    batch, scale = {"ids": jnp.array([1]), "bias": jnp.zeros(7)}, jnp.ones(())
    for message, call in {
        "takes arguments of the form": lambda: function(state, batch),
        "must be the state": lambda: function(scale, batch, scale=scale),
        "the state lacks 'words.weight'": lambda: function({}, batch, scale=scale),
        r"'batch_bias' must be float32\[7\], and is float32\[1\]": lambda: function(
            state, batch | {"bias": jnp.ones(1)}, scale=scale
        ),
        r"'counts' must be int64\[7\]": lambda: function(state | {"counts": scale}, batch, scale=scale),
        "'batch_ids' must be int64": lambda: function(state, batch | {"ids": jnp.ones(1)}, scale=scale),
        "'scale' must be an array": lambda: function(state, batch, scale="two"),
        "10": lambda: function(state, batch | {"ids": jnp.zeros(10, int)}, scale=scale),
    }.items():
        with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
            call()
    function, state = primref.torch.to_jax(export(lambda x, count: x * count, torch.ones(1), 2))
    with pytest.raises(ValueError, match="the export fixed it at 2"):
        function(state, jnp.ones(1), 3)
    with pytest.raises(TypeError, match="must be a static argument"):
        jax.jit(function)(state, jnp.ones(1), 2)


def test_nothing_is_narrowed_silently_without_x64():
    function, state = primref.torch.to_jax(export(lambda x: (x * 2**31 // 2**30, x * 2**20), torch.tensor([1])))
    with jax.enable_x64(False):
        assert function(state, np.array([-5]))[0][0] == -10
        for x, message in (2**12, "a result does not fit"), (2**40, "does not fit in 32 bits"):
            with pytest.raises((RuntimeError, ValueError), match=message):
                function(state, np.array([x]))
        with pytest.raises(TypeError, match="jax_enable_x64"):
            primref.torch.to_jax(export(nn.Linear(1, 1).double(), torch.ones(1).double()))
