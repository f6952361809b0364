"""The kernel and its reference, as two functions of one flat list of tensors."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

Function = Callable[..., Any]


def name_of(function: Any) -> str:
    if isinstance(function, functools.partial):
        return name_of(function.func)
    if inspect.isclass(owner := getattr(function, "__self__", None)):
        return owner.__name__  # The `apply` of an autograd function.
    if isinstance(function, torch._ops.OpOverload):
        return str(function).removesuffix(".default")
    name = getattr(function, "__name__", None) or getattr(function, "_name", None) or type(function).__name__
    return "the kernel" if name == "<lambda>" else str(name)


def parameter_names(function: Any) -> list[str]:
    """Of those that go by position, as far as the function tells."""
    if hasattr(function, "_schema") and not isinstance(function._schema, str):
        return [argument.name for argument in function._schema.arguments]
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except (TypeError, ValueError):
        return []
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]


def weights_of(function: Any) -> dict[str, torch.Tensor]:
    if not isinstance(function, torch.nn.Module):
        return {}
    return dict(function.named_parameters()) | dict(function.named_buffers())


def paired_weights(kernel: Any, reference: Any) -> dict[str, str]:
    """The kernel's name for each weight that two modules share: by its name, or else by its values."""
    theirs, pairs = weights_of(kernel), {}
    for name, weight in weights_of(reference).items():
        alike = [key for key, other in theirs.items() if (other.shape, other.dtype) == (weight.shape, weight.dtype)]
        equal = [key for key in alike if key not in weights_of(reference) and theirs[key].cpu().equal(weight.cpu())]
        if name in alike or equal:
            pairs[name] = name if name in alike else equal[0]
            del theirs[pairs[name]]
    return pairs


def tensors_in(results: Any) -> list[torch.Tensor]:
    """A number counts as a tensor, and None as no result."""
    leaves = [leaf for leaf in pytree.tree_leaves(results) if leaf is not None]
    for leaf in leaves:
        if not isinstance(leaf, torch.Tensor | int | float | complex):
            raise TypeError(f"a result is a {type(leaf).__name__}, and only tensors and numbers can be compared")
    return [leaf if isinstance(leaf, torch.Tensor) else torch.tensor(leaf, device="cpu") for leaf in leaves]


class Subject:
    """Its tensors are those of the example, and then the weights that the kernel and the reference share."""

    def __init__(self, kernel: Function, reference: Function, example: Any) -> None:
        for role, function in (("kernel", kernel), ("reference", reference)):
            if not callable(function):
                raise TypeError(f"the {role} must be a function or a module, and is a {type(function).__name__}")
        example = (example,) if isinstance(example, torch.Tensor) else example
        if not isinstance(example, tuple | list):
            raise TypeError(f"the example must be a tuple of arguments, and is a {type(example).__name__}")
        self.kernel, self.reference, self.example = kernel, reference, tuple(example)
        self.name = name_of(kernel)

        known = max(parameter_names(reference), parameter_names(kernel), key=lambda names: len(names[: len(example)]))
        self.argument_names = [*known, *(f"arg{i}" for i in range(len(known), len(example)))][: len(example)]
        with_paths, self.structure = pytree.tree_flatten_with_path(self.example)
        self.leaves = [leaf for _, leaf in with_paths]
        self.places = [place for place, leaf in enumerate(self.leaves) if isinstance(leaf, torch.Tensor)]
        if not self.places:
            raise ValueError("the example has no tensor")
        paths = [with_paths[place][0] for place in self.places]
        self.names = [self.argument_names[path[0].idx] + pytree.keystr(path[1:]) for path in paths]

        self.weights = paired_weights(kernel, reference)
        self.names += [f"self.{name}" for name in self.weights]
        self.originals = [self.leaves[place] for place in self.places]
        self.originals += [weights_of(reference)[name] for name in self.weights]
        for name, tensor in zip(self.names, self.originals, strict=True):
            if tensor.layout != torch.strided or tensor.is_meta or tensor.is_nested or tensor.is_quantized:
                raise ValueError(f"{name} must be a plain, strided tensor with data")
        self.devices = [tensor.device for tensor in self.originals]
        self.device = next((device for device in self.devices if device.type != "cpu"), self.devices[0])
        self.devices[len(self.places) :] = [weights_of(kernel)[name].device for name in self.weights.values()]
        # On the host, and contiguous.
        self.examples = [x.detach().to("cpu", copy=True).contiguous() for x in self.originals]

    def is_weight(self, operand: int) -> bool:
        return len(self.places) <= operand < len(self.examples)

    def is_buffer(self, operand: int) -> bool:
        return self.is_weight(operand) and not isinstance(self.originals[operand], torch.nn.Parameter)

    def differentiable(self) -> list[int]:
        """The float arguments, or only those that require a gradient if any does; and the weights that do."""
        asked = [i for i, x in enumerate(self.originals) if x.requires_grad]
        if any(not self.is_weight(i) for i in asked):
            return asked
        return [i for i, x in enumerate(self.examples[: len(self.places)]) if has_gradient(x.dtype)] + asked

    def arguments(self, tensors: Sequence[Any]) -> tuple[Any, ...]:
        leaves = list(self.leaves)
        for place, tensor in zip(self.places, tensors, strict=False):
            leaves[place] = tensor
        return tuple(pytree.tree_unflatten(leaves, self.structure))

    def call_kernel(self, tensors: Sequence[torch.Tensor]) -> Any:
        return self._call(self.kernel, list(self.weights.values()), tensors)

    def call_reference(self, tensors: Sequence[torch.Tensor]) -> Any:
        return self._call(self.reference, list(self.weights), tensors)

    def _call(self, function: Function, weights: list[str], tensors: Sequence[torch.Tensor]) -> Any:
        if not weights:
            return function(*self.arguments(tensors))
        state = dict(zip(weights, tensors[len(self.places) :], strict=True))
        return torch.func.functional_call(function, state, self.arguments(tensors))


def has_gradient(dtype: torch.dtype) -> bool:
    return bool((dtype.is_floating_point or dtype.is_complex) and dtype.itemsize > 1)
