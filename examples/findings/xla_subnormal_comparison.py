"""XLA on the CPU compares a subnormal number as zero, which can change the position of a maximum."""

import jax
import numpy as np

x = np.array([-1e-40, 0], "float32")
print("argmax gives", jax.numpy.argmax(x), "where NumPy gives", np.argmax(x))
assert jax.numpy.argmax(x) != np.argmax(x)
