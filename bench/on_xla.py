"""What the benchmarks on XLA share."""

import os
from collections.abc import Callable
from typing import Any

import jax
import jax.extend
import jax.numpy as jnp

# PyTorch needs some of the GPU's memory too. JAX reads this when it first uses a device.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax.config.update("jax_enable_x64", True)


def on_device(tensor: Any, platform: str | None = None) -> Any:
    """A copy of a PyTorch tensor."""
    return jax.device_put(jnp.array(jax.dlpack.from_dlpack(tensor.detach().contiguous())), jax.devices(platform)[0])


def compiled(text: str, platform: str | None = None) -> Callable[[list[Any]], list[Any]]:
    """A module, under XLA's default options."""
    client = jax.extend.backend.get_backend(platform)
    run: Callable[[list[Any]], list[Any]] = client.compile_and_load(text, client.devices()[:1]).execute
    return run
