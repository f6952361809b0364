"""XLA on the CPU reads a subnormal number as zero, also where that makes a large difference."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

x = np.array([-1e-40, 0], "float32")
infinite = np.full(2, np.inf, "float32")
calls: dict[str, Callable[[Any], Any]] = {
    "argmax": lambda m: m.argmax(x),
    "argsort": lambda m: m.argsort(-x, stable=True),
    "searchsorted": lambda m: m.searchsorted(x, x[1]),
    "logical_and": lambda m: m.logical_and(x, x),
    "times infinity": lambda m: m.multiply(x, infinite)[0],
}
for name, call in calls.items():
    print(name, "gives", call(jnp), "where NumPy gives", call(np))
    assert not np.array_equal(call(jnp), call(np)), "it no longer reproduces"
