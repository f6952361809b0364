"""Times primref's StableHLO for a decoder with a KV cache, beside the same model written by hand in JAX.

XLA runs both, on JAX's default device. A ratio over 1 means that primref's module is the faster.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import by_hand
import jax
import jax.numpy as jnp
import primref.torch
import torch
from on_xla import compiled, on_device
from torch.nn import functional

LAYERS, HEAD, GROUP, EPS = 2, 64, 4, 1e-5
FIRST_POSITION = 700
TURNS = 15


class Decoder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        shapes = [
            (width, width),
            *[(width // GROUP, width)] * 2,
            (width, width),
            *[(3 * width, width)] * 2,
            (width, 3 * width),
        ]
        self.layers = torch.nn.ModuleList(
            torch.nn.ParameterList(torch.randn(shape) / shape[1] ** 0.5 for shape in shapes) for _ in range(LAYERS)
        )

    def forward(self, x: Any, positions: Any, caches: list[Any]) -> Any:
        is_seen = torch.arange(caches[0].shape[2]) <= positions[:, None]
        for (*projections, out, gate, up, down), keys, values in zip(
            self.layers, caches[::2], caches[1::2], strict=True
        ):
            normed = functional.rms_norm(x, x.shape[-1:], eps=EPS)
            query, key, value = (
                functional.linear(normed, w).unflatten(-1, (-1, HEAD)).transpose(1, 2) for w in projections
            )
            keys.index_copy_(2, positions, key)
            values.index_copy_(2, positions, value)
            mixed = functional.scaled_dot_product_attention(query, keys, values, is_seen, enable_gqa=True)
            x = x + functional.linear(mixed.transpose(1, 2).flatten(2), out)
            normed = functional.rms_norm(x, x.shape[-1:], eps=EPS)
            x = x + functional.linear(
                functional.silu(functional.linear(normed, gate)) * functional.linear(normed, up), down
            )
        return x


def in_jax(layers: list[list[Any]], x: Any, positions: Any, caches: list[Any]) -> list[Any]:
    is_seen, written = jnp.arange(caches[0].shape[2]) <= positions[:, None], []
    for (*projections, out, gate, up, down), keys, values in zip(layers, caches[::2], caches[1::2], strict=True):
        normed = by_hand.rms_norm(x, EPS)
        query, key, value = (by_hand.heads_of(by_hand.linear(normed, w), HEAD) for w in projections)
        written += [keys.at[:, :, positions].set(key), values.at[:, :, positions].set(value)]
        x += by_hand.linear(by_hand.attention(query, written[-2], written[-1], is_seen), out)
        x += by_hand.gated(by_hand.rms_norm(x, EPS), gate, up, down)
    return [x, *written]


def stepper(step: Callable[[list[Any]], list[Any]], caches: list[Any]) -> Callable[[], Any]:
    """Calls `step` on the caches that its last call gave back."""
    state = list(map(on_device, caches))

    def run() -> Any:
        y, *state[:] = jax.block_until_ready(step(state))
        return y

    return run


def contenders(pool: ThreadPoolExecutor, dtype: Any, width: int, slots: int, tokens: int) -> list[Callable[[], Any]]:
    """primref's module and the hand-written function. The pool compiles them."""
    model = Decoder(width).to(dtype).requires_grad_(False)
    x, positions = torch.randn(1, tokens, width).to(dtype), torch.arange(tokens) + FIRST_POSITION
    caches = [torch.randn(1, width // HEAD // GROUP, slots, HEAD).to(dtype) for _ in range(2 * LAYERS)]
    graph = primref.torch.to_graph(torch.export.export(model, (x, positions, [cache.clone() for cache in caches])))
    module = pool.submit(compiled, primref.to_stablehlo(graph, donate=True))
    layers, inputs = [list(map(on_device, layer)) for layer in model.layers], [on_device(x), on_device(positions)]
    function = pool.submit(
        jax.jit(in_jax, donate_argnums=3).lower(layers, *inputs, list(map(on_device, caches))).compile
    )
    fixed = [weight for layer in layers for weight in layer] + inputs
    return [
        stepper(lambda state: module.result()(fixed + state)[:-1], caches),
        stepper(lambda state: function.result()(layers, *inputs, state), caches),
    ]


def seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the weights, and of the cache's length")
    parser.add_argument("--goal", type=float, default=0.0, help="fail if any row is under this ratio")
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    scale = 1 if jax.default_backend() == "cpu" else 4
    width, slots = scale * 512, scale * (2048 + 256 * (options.seed % 5))
    with ThreadPoolExecutor() as pool:
        rows = {
            (name, dtype): contenders(pool, dtype, width, slots, tokens)
            for dtype in (torch.float32, torch.bfloat16)
            for name, tokens in (("prompt", 128 * scale**2), ("one token", 1))
        }
    print("| Milliseconds | primref | By hand | Ratio |\n|---|--:|--:|--:|")
    ratios = []
    for (name, dtype), calls in rows.items():
        got, want = (call().astype(jnp.float32) for call in calls)
        if not jnp.linalg.norm(got - want) <= (1e-4 if dtype == torch.float32 else 3e-2) * jnp.linalg.norm(want):
            sys.exit(f"{name}: the results differ")
        turns = [[seconds(call) for call in calls] for _ in range(TURNS * scale)]
        ours, theirs = map(statistics.median, zip(*turns, strict=True))
        ratios.append(theirs / ours)
        label = f"{name}, {str(dtype).removeprefix('torch.')}"
        print(f"| {label} | {ours * 1e3:.2f} | {theirs * 1e3:.2f} | {ratios[-1]:.2f} |", flush=True)
    print(f"{statistics.geometric_mean(ratios):.2f}x hand-written JAX (geometric mean), worst row {min(ratios):.2f}x")
    sys.exit(min(ratios) < options.goal)


if __name__ == "__main__":
    main()
