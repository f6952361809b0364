"""XLA's float64 `log1p` is off by dozens of ulps near -0.4."""

import jax
import numpy as np

jax.config.update("jax_enable_x64", True)
x = np.linspace(-0.41, -0.38, 1000)
ulps = np.abs(jax.numpy.log1p(x) - np.log1p(x)).max() / np.spacing(0.5)
print(f"The largest error is {ulps:.0f} ulps of 0.5")
assert ulps > 16
