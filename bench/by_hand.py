"""Models as a user of JAX would write them, to time primref's StableHLO against."""

from typing import Any

import jax
import jax.numpy as jnp


def product(formula: str, x: Any, y: Any) -> Any:
    return jnp.einsum(
        formula, x, y, preferred_element_type=jnp.float32, precision="highest" if x.dtype == jnp.float32 else None
    )


def linear(x: Any, weight: Any) -> Any:
    return product("...i,oi->...o", x, weight).astype(x.dtype)


def rms_norm(x: Any, eps: float) -> Any:
    wide = x.astype(jnp.float32)
    return (wide * jax.lax.rsqrt((wide * wide).mean(-1, keepdims=True) + eps)).astype(x.dtype)


def heads_of(x: Any, width: int) -> Any:
    """From [batch, position, channel] to [batch, head, position, width]."""
    return x.reshape(*x.shape[:2], -1, width).swapaxes(1, 2)


def attention(query: Any, key: Any, value: Any, is_seen: Any) -> Any:
    """Takes what `heads_of` gives, with fewer heads of keys than of queries, and joins the heads again."""
    batch, _, length, width = query.shape
    scores = product("bhgqd,bhkd->bhgqk", query.reshape(batch, key.shape[1], -1, length, width), key) * width**-0.5
    shares = jax.nn.softmax(jnp.where(is_seen, scores, -jnp.inf)).astype(query.dtype)
    return product("bhgqk,bhkd->bqhgd", shares, value).astype(query.dtype).reshape(batch, length, -1)


def gated(x: Any, gate: Any, up: Any, down: Any) -> Any:
    return linear(jax.nn.silu(linear(x, gate)) * linear(x, up), down)


def llama(weights: dict[str, Any], ids: Any) -> Any:
    """transformers' `LlamaModel`, by the names of its weights."""
    x, positions = weights["embed_tokens.weight"][ids], jnp.arange(ids.shape[1])
    angles = jnp.tile(positions[:, None].astype(jnp.float32) * weights["rotary_emb.inv_freq"].astype(jnp.float32), 2)

    def rotated(heads: Any) -> Any:
        first, second = jnp.split(heads, 2, -1)
        return heads * jnp.cos(angles).astype(x.dtype) + jnp.concatenate([-second, first], -1) * jnp.sin(angles).astype(
            x.dtype
        )

    for layer in range(sum(name.endswith("q_proj.weight") for name in weights)):
        own = {name.split(".")[-2]: weight for name, weight in weights.items() if name.startswith(f"layers.{layer}.")}
        normed = rms_norm(x, 1e-6) * own["input_layernorm"]
        query, key, value = (heads_of(linear(normed, own[f"{part}_proj"]), angles.shape[1]) for part in "qkv")
        x += linear(attention(rotated(query), rotated(key), value, positions <= positions[:, None]), own["o_proj"])
        x += gated(
            rms_norm(x, 1e-6) * own["post_attention_layernorm"], own["gate_proj"], own["up_proj"], own["down_proj"]
        )
    return rms_norm(x, 1e-6) * weights["norm.weight"]


def bert(weights: dict[str, Any], ids: Any, heads: int = 12) -> Any:
    """transformers' `BertModel`, without its pooler."""

    def dense(x: Any, name: str) -> Any:
        return (product("...i,oi->...o", x, weights[f"{name}.weight"]) + weights[f"{name}.bias"]).astype(x.dtype)

    def norm(x: Any, owner: str) -> Any:
        unit = jax.nn.standardize(x.astype(jnp.float32), epsilon=1e-12)
        return (unit * weights[f"{owner}.LayerNorm.weight"] + weights[f"{owner}.LayerNorm.bias"]).astype(x.dtype)

    words, places, types = (
        weights[f"embeddings.{kind}_embeddings.weight"] for kind in ("word", "position", "token_type")
    )
    x = norm(words[ids] + types[0] + places[: ids.shape[1]], "embeddings")
    for layer in range(sum(name.endswith("query.weight") for name in weights)):
        at = f"encoder.layer.{layer}"
        query, key, value = (
            heads_of(dense(x, f"{at}.attention.self.{part}"), x.shape[-1] // heads)
            for part in ("query", "key", "value")
        )
        x = norm(
            x + dense(attention(query, key, value, True), f"{at}.attention.output.dense"), f"{at}.attention.output"
        )
        inner = jax.nn.gelu(dense(x, f"{at}.intermediate.dense"), approximate=False)
        x = norm(x + dense(inner, f"{at}.output.dense"), f"{at}.output")
    return x


def lstm(weights: dict[str, Any], x: Any) -> Any:
    """`torch.nn.LSTM` with `batch_first`."""

    def layer_of(number: int, x: Any) -> Any:
        def step(state: Any, from_input: Any) -> Any:
            hidden, memory = state
            admit, forget, cell, emit = jnp.split(from_input + linear(hidden, weights[f"weight_hh_l{number}"]), 4, -1)
            memory = jax.nn.sigmoid(forget) * memory + jax.nn.sigmoid(admit) * jnp.tanh(cell)
            hidden = jax.nn.sigmoid(emit) * jnp.tanh(memory)
            return (hidden, memory), hidden

        gates = (
            linear(x, weights[f"weight_ih_l{number}"]) + weights[f"bias_ih_l{number}"] + weights[f"bias_hh_l{number}"]
        )
        zeros = jnp.zeros((x.shape[1], gates.shape[-1] // 4), x.dtype)
        return jax.lax.scan(step, (zeros, zeros), gates, unroll=True)[1]

    x = x.swapaxes(0, 1)
    for number in range(len(weights) // 4):
        x = layer_of(number, x)
    return x.swapaxes(0, 1)


def log_mel(weights: dict[str, Any], sound: Any, length: int = 400, hop: int = 160) -> Any:
    padded = jnp.pad(sound, length // 2, "reflect")
    frames = padded[jnp.arange(0, len(sound) + 1, hop)[:, None] + jnp.arange(length)]
    spectrum = jnp.fft.rfft(frames * jnp.hanning(length + 1)[:-1].astype(sound.dtype))
    return jnp.log10(jnp.maximum(jnp.abs(linear(jnp.abs(spectrum) ** 2, weights["weight"]) + weights["bias"]), 1e-3))
