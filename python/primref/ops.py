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
    """Every op that primref knows."""

    def __getattr__(self, name: str) -> OpPacket:
        raise self._missing(name)


def _collect() -> Aten:
    namespace = Aten("aten")
    for op in _core.all_ops():
        if not op.name.startswith("aten."):
            continue  # control flow takes regions, which only a graph has
        _, name, overload = op.name.split(".")
        setattr(vars(namespace).setdefault(name, OpPacket(f"aten.{name}")), overload, op)
    return namespace


aten = _collect()
