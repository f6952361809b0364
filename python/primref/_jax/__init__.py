"""Programs as functions of JAX. Only this package and the adapter for XLA import it."""
