"""`primref.ops.aten.index_add_.default(x, 0, index, source, alpha=2)`, as in `torch.ops`."""

import difflib
from typing import Any

from . import _core


class _Namespace:
    """Its members are plain attributes, so that finding one costs next to nothing."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def _members(self) -> list[str]:
        return [name for name in vars(self) if name != "__name__"]

    def _missing(self, name: str) -> AttributeError:
        near = difflib.get_close_matches(name, self._members(), n=1)
        return AttributeError(
            f"primref has no {self.__name__}.{name}" + "".join(f"; did you mean '{n}'?" for n in near)
        )

    def __repr__(self) -> str:
        return f"<primref.ops.{self.__name__}>"


class OpPacket(_Namespace):
    """The overloads of one op. Calling it picks the first that takes the arguments."""

    def overloads(self) -> list[str]:
        return self._members()

    def __getattr__(self, name: str) -> _core.Op:
        raise self._missing(name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        candidates: list[_core.Op] = [getattr(self, name) for name in self.overloads()]
        # With no match, the first overload says what is wrong.
        return next((op for op in candidates if op.accepts(*args, **kwargs)), candidates[0])(*args, **kwargs)


class Aten(_Namespace):
    """Every op that primref knows in one namespace."""

    def __getattr__(self, name: str) -> OpPacket:
        raise self._missing(name)


aten = Aten("aten")
_libraries = {"aten": aten}


def __getattr__(name: str) -> Aten:
    """The namespaces besides `aten`, such as `torchvision`."""
    if name not in _libraries:
        raise AttributeError(f"primref has no op in the namespace '{name}'")
    return _libraries[name]


def _add(op: _core.Op) -> None:
    namespace, name, overload = op.name.split(".")
    library = _libraries.setdefault(namespace, Aten(namespace))
    setattr(vars(library).setdefault(name, OpPacket(f"{namespace}.{name}")), overload, op)


for _op in _core.all_ops():
    if not _op.name.startswith("higher_order."):  # These take regions, which only a graph has.
        _add(_op)
