"""XLA, as JAX ships it: `--backend python:primref.conform.xla:Xla`, or `Xla:gpu` for another platform."""

import inspect

import jax
import jax.extend
import numpy as np

from .stablehlo import Module, StableHloBackend


def load(text: str, platform: str) -> "Module":
    """Compiles a module with static shapes. The result takes its arguments, and gives its results, as arrays."""
    client = jax.extend.backend.get_backend(platform)
    device = client.devices()[0]
    program = client.compile_and_load(text, [device])

    def run(arrays: list[np.ndarray]) -> list[np.ndarray]:
        with jax.enable_x64(True):
            return [np.asarray(y) for y in program.execute([jax.device_put(x, device) for x in arrays])]

    return run


class Xla(StableHloBackend):
    name = f"XLA of JAX {jax.__version__}"
    compiler = "xla"

    def __init__(self, platform: str = "cpu") -> None:
        jax.extend.backend.get_backend(platform)  # A missing one is an error at the start.
        self.platform = platform

    def load(self, text: str) -> Module:
        return load(text, self.platform)

    def driver(self) -> str:
        source = inspect.getsource(load).replace("platform: str", f'platform: str = "{self.platform}"')
        return f"import jax\nimport jax.extend\n\n{source}"
