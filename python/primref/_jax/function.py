"""The calling convention of `primref.torch.to_jax`: pytrees, state, sizes, padding and the verdict."""

import contextlib
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind

from .. import _core
from .._fx import private
from .._fx.describe import Detail, weights_of
from .._fx.retracing import readable
from .module_call import call_module, jax_dtype

# The entry of the state from which a program draws. No weight can have this name.
KEY = ".key"

REFUSED = (
    "PyTorch would refuse this call, as for an index out of range, a division by zero or a failed assert. "
    "Run the program in PyTorch to see why"
)
TOO_WIDE = 'does not fit in 32 bits; it needs jax.config.update("jax_enable_x64", True)'


class Padded(NamedTuple):
    """An output whose shape depends on data, within `jax.jit`, where no array can have such a shape."""

    values: Any
    sizes: tuple[Any, ...]

    def cut(self) -> Any:
        """The true elements. Call it outside `jax.jit`."""
        return self.values[tuple(slice(int(size)) for size in self.sizes)]


def as_array(value: Any, name: str) -> Any:
    """A JAX array with memory of its own, unless it is one already."""
    if isinstance(value, jax.Array):
        return value
    if isinstance(value, torch.Tensor):
        # NumPy gets bfloat16 and float8 only by way of their bytes.
        packed = value.detach().cpu().resolve_conj().resolve_neg().clone(memory_format=torch.contiguous_format)
        flat = packed.as_strided([packed.numel()], [1]).view(torch.uint8).numpy()
        value = flat.view(jnp.dtype(str(value.dtype).removeprefix("torch."))).reshape(value.shape)
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"'{name}' must be an array, and is {type(value).__name__}")
    held = value.astype(jax_dtype(value.dtype, f"'{name}'"), copy=False)
    if held.dtype != value.dtype and not np.array_equal(held, value):
        raise ValueError(f"'{name}' {TOO_WIDE}")
    return jnp.array(held)


def register_pytrees(form: Any) -> None:
    """Lets the classes that only PyTorch knows as pytrees, such as transformers' outputs, cross `jax.jit`."""
    node = private.pytree.SUPPORTED_NODES.get(form.type)
    if node is not None and isinstance(form.type, type):
        with contextlib.suppress(ValueError):  # JAX knows it already.
            jax.tree_util.register_pytree_node(
                form.type, node.flatten_fn, lambda context, items: node.unflatten_fn(items, context)
            )
    for position in range(form.num_children):
        register_pytrees(form.child(position) if hasattr(form, "child") else form.children_specs[position])


def raise_unless(holds: Any, message: str) -> None:
    def refuse() -> None:
        raise RuntimeError(message)

    if isinstance(holds, jax.core.Tracer):
        jax.lax.cond(holds, lambda: None, lambda: jax.debug.callback(refuse))
    elif not holds:
        refuse()


class Specialization:
    """The program at one set of sizes."""

    def __init__(self, bound: _core.Graph, checks: bool, precision: str, donate: bool) -> None:
        graph = _core.decompose(bound, "stablehlo", checks=checks)
        self.text = _core.to_stablehlo(graph, checks=checks, key=graph.is_random, precision=precision, compiler="xla")
        self.outputs = graph.outputs[: -1 if checks else None]
        self.host_sizes = graph.host_sizes
        self.arguments = [one.name for one in graph.inputs if isinstance(one.value, _core.Tensor | _core.Size)]
        self.weights = [one for one in graph.inputs if one.role != "input"]
        self.written = list(graph.mutations)
        self.draws = graph.is_random
        constants = {node.outputs[0].name: node.args[1] for node in graph.nodes if node.op == "aten.full.default"}
        self.may_refuse = checks and constants.get(graph.outputs[-1].name) is not True
        self.checks = checks
        self.jitted = jax.jit(self.traced, donate_argnums=(1,) if donate else ())

    def traced(self, read: dict[str, Any], written: dict[str, Any]) -> tuple[list[Any], dict[str, Any], dict[str, Any]]:
        """The outputs, the new values by name, and what has to hold, by the message for when it does not."""
        values = read | written
        for weight in self.weights:
            require_type(values[weight.name], weight.target, weight.value)
        arguments = [values[name] for name in self.arguments]
        new_values = {}
        if self.draws:
            new_values[KEY], key = jax.random.key_data(
                jax.random.split(jax.random.wrap_key_data(read[KEY], impl="threefry2x32"))
            )
            arguments.append(key)
        results, fits = call_module(self.text, arguments)
        new_values |= zip(self.written, results[len(self.outputs) :], strict=False)
        conditions = {REFUSED: results[-1]} if self.may_refuse else {}
        if self.checks and fits:
            conditions[f"a result {TOO_WIDE}"] = functools.reduce(jnp.logical_and, fits)
        return results[: len(self.outputs)], new_values, conditions

    def __call__(self, values: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        read = {name: values[name] for name in (*self.arguments, *[KEY] * self.draws) if name not in self.written}
        results, new_values, conditions = self.jitted(read, {name: values[name] for name in self.written})
        for message, holds in conditions.items():
            raise_unless(holds, message)
        named = {one.name: y for one, y in zip(self.outputs, results, strict=True) if isinstance(one, _core.Tensor)}
        return [self.output(one, y, named) for one, y in zip(self.outputs, results, strict=True)], new_values

    def output(self, declared: Any, result: Any, named: dict[str, Any]) -> Any:
        if not isinstance(declared, _core.Tensor):
            return result if isinstance(declared, _core.Size) else declared
        if declared.name not in self.host_sizes:
            return result
        sizes = zip(self.host_sizes[declared.name], result.shape, strict=True)
        padded = Padded(result, tuple(named[name] if name else length for name, length in sizes))
        return padded if isinstance(result, jax.core.Tracer) else padded.cut()


class Function:
    """What `primref.torch.to_jax` returns. It lowers the program once for each set of shapes."""

    def __init__(self, program: ExportedProgram, checks: bool, precision: str, donate: bool) -> None:
        self._program, graph, _ = readable(program, Detail.PLACE)
        self._draws = graph.is_random
        self._inputs = [(one.name, one.value) for one in graph.inputs if one.role == "input"]
        self._weights = {one.name: one.target for one in graph.inputs if one.role != "input"}
        self._input_form, self._output_form = self._program.call_spec
        kinds = {spec.kind for spec in self._program.graph_signature.output_specs}
        self._output_count = len(graph.outputs)
        if OutputKind.LOSS_OUTPUT in kinds:
            self._output_form = private.pytree.tree_structure((0,) * self._output_count)
        register_pytrees(self._input_form)
        register_pytrees(self._output_form)
        self._written = set(_core.decompose(graph, functional=True).mutations)

        @functools.cache
        def specialized(shapes: tuple[Any, ...], symbols: tuple[Any, ...]) -> Specialization:
            bound = _core.bind_sizes(graph, shapes=dict(shapes), symbols=dict(symbols))
            return Specialization(bound, checks, precision, donate)

        self._specialized = specialized

    def initial_state(self, seed: int) -> dict[str, Any]:
        tensors, state = weights_of(self._program), {}
        # Tied weights share an array, unless a call may donate it.
        shared: dict[Any, Any] = {}
        for name, target in self._weights.items():
            identity = name if name in self._written else id(tensors[target])
            if identity not in shared:
                shared[identity] = as_array(tensors[target], target)
            state[target] = shared[identity]
        if self._draws:
            state[KEY] = jax.random.key_data(jax.random.key(seed, impl="threefry2x32"))
        return state

    def __call__(self, state: Mapping[str, Any], /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        try:
            leaves = self._input_form.flatten_up_to((args, kwargs))
        except ValueError as error:
            raise TypeError(
                f"after the state, the program takes arguments of the form {self._input_form}: {error}"
            ) from None
        values, shapes, symbols = self._state_by_name(state), [], []
        for (name, declared), given in zip(self._inputs, leaves, strict=True):
            values[name] = given
            if isinstance(declared, _core.Tensor):
                values[name] = as_array(given, name)
                require_type(values[name], name, declared)
                shapes.append((name, values[name].shape))
            elif isinstance(declared, _core.Size):
                symbols += [(str(declared), given)] if isinstance(given, int) else []
            elif isinstance(given, jax.core.Tracer):
                raise TypeError(
                    f"the export fixed '{name}' at {declared!r}, so it must be a static argument of jax.jit"
                )
            elif given != declared:
                raise ValueError(f"'{name}' is {given!r}, but the export fixed it at {declared!r}")

        outputs, new_values = self._specialized(tuple(shapes), tuple(symbols))(values)
        new_state = dict(state) | {self._weights[name]: x for name, x in new_values.items() if name in self._weights}
        if KEY in new_values:
            new_state[KEY] = new_values[KEY]
        results = private.pytree.tree_unflatten(outputs[: self._output_count], self._output_form), new_state
        if self._written <= self._weights.keys():
            return results
        arguments = [new_values.get(name, values[name]) for name, _ in self._inputs]
        return *results, private.pytree.tree_unflatten(arguments, self._input_form)

    def _state_by_name(self, state: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(state, Mapping):
            raise TypeError(f"the first argument must be the state, and is {type(state).__name__}")
        try:
            values = {name: as_array(state[target], target) for name, target in self._weights.items()}
            return values | {KEY: state[KEY]} if self._draws else values
        except KeyError as error:
            raise ValueError(f"the state lacks {error}") from None


def require_type(array: Any, name: str, declared: _core.Tensor) -> None:
    lengths = zip(array.shape, declared.shape, strict=False)
    has_shape = array.ndim == len(declared.shape) and all(x == y for x, y in lengths if isinstance(y, int))
    if not has_shape or array.dtype != jax_dtype(declared.dtype, f"'{name}'"):
        raise TypeError(
            f"'{name}' must be {declared.dtype}{list(declared.shape)}, and is {array.dtype}{list(array.shape)}"
        )
