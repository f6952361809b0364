"""The forms in which products, writes and composites reach a compiler."""

import re

import jax
import jax.extend
import numpy as np
import pytest
import torch
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir
from modules import lines_with, module_of, results_of
from primref.conform.iree import Iree
from primref.conform.xla import Xla
from project import EXAMPLE, primref_command
from torch.nn import functional

attention = functional.scaled_dot_product_attention


def operands_of_products(text):
    return re.findall(r'(?:dot_general|convolution)".* : \((.*?)\) ->', text)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_half_precision_factors_go_in_as_they_are(dtype):
    def products(x, weight, image):
        heads = x.expand(1, 2, 8, 8)
        return (
            functional.linear(x, weight, weight[0]),
            torch.baddbmm(x, heads[0], weight.expand(2, 8, 8), beta=2),
            torch.addmv(x[0], x, weight[0]),
            weight.float() @ x.float().T,
            attention(heads, heads, heads[..., :4], is_causal=True),
            functional.conv2d(image, image[..., :2, :2], x[0, :1]),
            functional.conv_transpose2d(image, image.transpose(0, 1)),
        )

    inputs = [torch.randn(shape).to(dtype) for shape in [(8, 8), (8, 8), (1, 3, 4, 4)]]
    text = module_of(products, *inputs)
    operands = operands_of_products(text)
    assert len(operands) == 8 and not any("f32" in types for types in operands) and "HIGHEST" not in text
    assert all("xf32> loc" in line for line in lines_with(text, "dot_general"))
    torch.testing.assert_close(results_of(text, *inputs), list(products(*inputs)), rtol=0.02, atol=0.02)


@pytest.mark.parametrize("backend", [Xla, Iree])
def test_a_half_precision_product_adds_in_float32_and_rounds_once(backend):
    def products(x, bias):
        return (
            functional.linear(x, x, bias),
            functional.conv1d(x[:1], x[:, None], bias),
            functional.conv1d(x[:1], x[:, None]),
        )

    inputs = torch.ones(2, 1001).bfloat16(), torch.full([2], -1000.0).bfloat16()
    results = results_of(module_of(products, *inputs, compiler=backend.compiler), *inputs, backend=backend)
    assert [y.unique().tolist() for y in results] == [[1], [1], [1000]]


def test_float32_has_the_highest_precision_unless_another_is_asked_for():
    def products(x):
        return x @ x, functional.conv1d(x, x)

    x = torch.ones(2, 2, 2)
    for options, word in [({}, "HIGHEST>"), ({"precision": "high"}, "HIGH>"), ({"precision": "default"}, "DEFAULT>")]:
        assert module_of(products, x, **options).count(word) == 4
    with pytest.raises(ValueError, match="must be default, high or highest"):
        module_of(products, x, precision="tf32")


def repeated_by_hand(query, key, value):
    def repeated(x):
        return x[:, :, None].expand(-1, -1, 3, -1, -1).flatten(1, 2)

    return attention(query, repeated(key), repeated(value))


@pytest.mark.parametrize(
    "attend", [lambda *x: attention(*x, enable_gqa=True), repeated_by_hand], ids=["gqa", "repeated"]
)
def test_grouped_queries_read_the_keys_where_they_are(attend):
    inputs = torch.randn(2, 6, 5, 8), torch.randn(2, 2, 77, 8), torch.randn(2, 2, 77, 8)
    text = module_of(attend, *inputs)
    assert not lines_with(text, "transpose") and not lines_with(text, "broadcast", "77x8x")
    torch.testing.assert_close(results_of(text, *inputs), [attend(*inputs)])


def assign(target, key, value):
    target[key] = value


EVERY = slice(None)
WRITES = {
    "index_copy_": lambda cache, new, at: cache[0].index_copy_(2, at, new),
    "one position": lambda cache, new, at: cache.index_copy_(3, at[:1], new[:, :, :1].expand(2, -1, -1, -1, -1)),
    "index_add_": lambda cache, new, at: cache[1].index_add_(2, at, new),
    "index_fill_": lambda cache, new, at: cache.index_fill_(-2, at, 5),
    "a layer": lambda cache, new, at: assign(cache, (1, EVERY, EVERY, at), new),
    "slices": lambda cache, new, at: assign(cache, (1, slice(1), slice(1, 3), slice(7, 9)), new[:1, :2]),
    "slices and indices": lambda cache, new, at: assign(cache, (0, slice(1, 2), EVERY, at), new[:1]),
    "a position a row": lambda cache, new, at: assign(cache, (1, torch.arange(2), EVERY, at), new[:, :, 0]),
    "transposed": lambda cache, new, at: assign(cache[1].transpose(1, 2), (EVERY, at), new.transpose(1, 2)),
    "scatter_": lambda cache, new, at: cache[0].scatter_(2, at[:, None].expand(new.shape), new),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("backend", [Xla, Iree])
def test_a_write_goes_to_the_cache_itself(write, backend):
    def step(cache, new, at):
        write(cache, new, at)
        return new + 1

    cache, new, at = torch.randn(2, 2, 3, 97, 4), torch.randn(2, 3, 2, 4), torch.tensor([41, 6])
    text = module_of(step, cache, new, at)
    (made,) = lines_with(text, "x97x", "-> tensor<")
    assert "dynamic_update_slice" in made or '"stablehlo.scatter"(%0,' in text
    written = results_of(text, cache, new, at, backend=backend)[1]
    step(cache, new, at)
    torch.testing.assert_close(written, cache, rtol=0, atol=0)


@pytest.mark.parametrize("key", [torch.tensor([5]), torch.tensor([5, 9]), slice(5, 6), slice(5, 7)], ids=str)
def test_xla_makes_no_copy_of_a_cache_that_a_product_reads(key):
    def step(x, cache, at):
        cache[:, :, key if isinstance(key, slice) else at] = x
        return x @ cache.mT

    cache, at = torch.randn(1, 2, 512, 8), torch.arange(512)[key]
    x = torch.randn(1, 2, len(at), 8)
    text = module_of(step, x, cache, at, donate=True)
    client = jax.extend.backend.get_backend("cpu")
    (optimized,) = client.compile_and_load(text, client.devices()[:1]).hlo_modules()
    assert not lines_with(optimized.to_string(), " copy(", "512,8")
    torch.testing.assert_close(results_of(text, x, cache, at), [step(x, cache, at), cache])


def test_a_donated_cache_is_updated_without_a_copy():
    def step(x, caches, at):
        caches[1].index_copy_(2, at, x)
        return x @ caches[1].mT

    x, caches, at = torch.randn(1, 2, 2, 8), torch.randn(2, 1, 2, 512, 8), torch.tensor([5, 9])
    text = module_of(step, x, caches, at, donate=True)
    assert lines_with(text, '"inputs_1", tf.aliasing_output = 1 :') and text.count("aliasing_output") == 1
    assert "aliasing_output" not in module_of(step, x, caches, at)
    client = jax.extend.backend.get_backend("cpu")
    with jax.enable_x64(True):
        arrays = [jax.numpy.array(one.numpy(), device=client.devices()[0]) for one in (x, caches, at)]
        place = arrays[1].unsafe_buffer_pointer()
        scores, written, _ = client.compile_and_load(text, client.devices()[:1]).execute(arrays)
    assert written.unsafe_buffer_pointer() == place
    np.testing.assert_allclose(scores, step(x, caches, at), atol=1e-5)
    np.testing.assert_array_equal(written, caches)
    assert not lines_with(text, "transpose", "512")


@pytest.mark.parametrize(
    ("op", "call", "absent"),
    [
        ("clamp.Tensor", lambda x, at: x.clamp(max=x * 0), '["min"]'),
        ("layer_norm", lambda x, at: functional.layer_norm(x, [3], bias=x[0, 0]), '["weight"]'),
        ("index.Tensor", lambda x, at: x[:, at], '["indices[0]"]'),
        ("index.Tensor", lambda x, at: x[:, at, at[:, None]], '["indices[0]"]'),
        ("index_put", lambda x, at: torch.ops.aten.index_put(x, [at, None, at], x[0, :2]), '["indices[1]"]'),
    ],
)
def test_a_composite_names_the_operands_that_are_absent(op, call, absent):
    inputs = torch.randn(3, 3, 3), torch.tensor([2, 0])
    text = module_of(call, *inputs, keep=[op])
    assert lines_with(text, "stablehlo.composite", f'"primref.absent" = {absent}')
    torch.testing.assert_close(results_of(text, *inputs), [call(*inputs)], rtol=1e-3, atol=1e-3)


def test_a_kept_product_is_a_composite_in_half_precision_too():
    x = torch.ones(2, 2).bfloat16()
    text = module_of(torch.mm, x, x, keep=["mm"])
    assert lines_with(text, "stablehlo.composite", "aten.mm.dtype")
    assert torch.equal(results_of(text, x, x)[0], x @ x)


def layers(x):
    hidden = functional.gelu(functional.layer_norm(x.reshape(-1, 2), [2]))
    return functional.dropout(hidden, 1e-9).softmax(-1).sort(0).values


@pytest.mark.parametrize(
    "options", [{}, {"keep": ["gelu", "layer_norm", "dropout"]}, {"dynamic": True, "compiler": "xla"}], ids=str
)
def test_a_module_is_a_portable_artifact(options):
    x = torch.randn(3, 4)
    artifact = stablehlo.serialize_portable_artifact_str(
        module_of(layers, x, **options), stablehlo.get_current_version()
    )
    with mlir.make_ir_context() as context:
        text = str(stablehlo.deserialize_portable_artifact(context, artifact))
    if "dynamic" not in options:
        torch.testing.assert_close(results_of(text, x), [layers(x)])


def test_workarounds_are_only_for_iree():
    x = torch.randn(3, 4)
    assert "tensor.reshape" in module_of(layers, x, dynamic=True)
    assert 'chlo.erf"(' in module_of(layers, x, compiler="iree")
    plain = module_of(layers, x, dynamic=True, compiler="xla")
    assert set(re.findall(r'"(\w+)\.\w+"\(', plain)) == {"stablehlo", "func"}
    torch.testing.assert_close(results_of(module_of(layers, x), x, backend=Iree), [layers(x)])


@pytest.mark.parametrize("option", ["--donate", "--key", "--precision=high", "--compiler=iree"])
def test_the_command_takes_an_option_only_for_stablehlo(option, tmp_path):
    primref_command("decompose", f"{EXAMPLE}.pt2", option, "-o", tmp_path / "model.mlir")
    refusal = primref_command("decompose", f"{EXAMPLE}.pt2", option, "-o", tmp_path / "model.json", status=2)
    assert f"{option.partition('=')[0]} is for StableHLO" in refusal.stderr
