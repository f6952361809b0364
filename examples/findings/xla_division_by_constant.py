"""XLA divides by a constant by multiplying with its reciprocal, which can move a quotient across a rounding tie."""

import jax
import numpy as np

span = np.float32(7)
compiled, exact = jax.jit(lambda x: x / np.float32(255))(span), span / np.float32(255)
print(f"7 / 255 gives {compiled:.9g}, where NumPy gives {exact:.9g}")
assert compiled != exact, "it no longer reproduces"
