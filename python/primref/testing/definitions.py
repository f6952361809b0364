"""Python source that gives a script one of the caller's objects: by an import if it can, and else by its source."""

import ast
import functools
import inspect
import io
import keyword
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch

# Where the decorators of Triton, `torch.library` and `functools` keep the function.
WRAPPED = ("fn", "_init_fn", "__wrapped__")


class Inexpressible(Exception):
    """The object has no name to import, no source, and no pickle."""


def unwrapped(value: Any) -> Any:
    while not inspect.isclass(value) and (name := next((name for name in WRAPPED if hasattr(value, name)), None)):
        value = getattr(value, name)
    return value


def import_name(module: ModuleType | None) -> str | None:
    """A script that has no test of `__name__` would run again if it were imported."""
    if module is None:
        return None
    if module.__name__ != "__main__":
        return module.__name__
    path = Path(getattr(module, "__file__", ""))
    return path.stem if path.is_file() and path.stem.isidentifier() and "__main__" in path.read_text() else None


def syntax_of(value: Any) -> Any:
    """The `def`, `lambda` or `class` that made a function or a class. A notebook has only its functions' source."""
    functions = [value] if isinstance(value, FunctionType) else list(methods_of(value))
    if not functions:
        raise Inexpressible
    code: CodeType = functions[0].__code__
    try:
        tree = ast.parse("".join(inspect.findsource(code)[0]))
    except (OSError, SyntaxError) as error:
        raise Inexpressible from error
    candidates: list[Any] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda) and value.__name__ == "<lambda>" and node.lineno == code.co_firstlineno:
            candidates.append(node)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == value.__name__:
            first = min(each.lineno for each in (node, *node.decorator_list))
            candidates += [node] if first <= code.co_firstlineno <= (node.end_lineno or 0) else []
    if len(candidates) > 1 and hasattr(code, "co_positions"):  # A kernel and its reference often share a line.
        spots = [(line, column) for line, _, column, end in code.co_positions() if line and column is not None and end]
        candidates = [
            node
            for node in candidates
            if all((node.lineno, node.col_offset) <= spot < (node.end_lineno, node.end_col_offset) for spot in spots)
        ][-1:]
    if len(candidates) != 1:
        raise Inexpressible
    return candidates[0]


def methods_of(owner: type) -> Iterator[FunctionType]:
    for member in vars(owner).values():
        if isinstance(function := unwrapped(getattr(member, "__func__", member)), FunctionType):
            yield function


def visible_to(function: FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return function.__globals__ | {name: cell.cell_contents for name, cell in cells if name != "__class__"}


class Definitions:
    def __init__(self) -> None:
        self.paths: list[str] = []
        self.lines: list[str] = []
        # What the script loads, by the name that it passes to `load`.
        self.files: dict[str, bytes] = {}
        self.bound: dict[str, Any] = {"torch": torch}

    def bind(self, name: str, value: Any) -> None:
        if name in self.bound:
            if self.bound[name] is not value:
                raise Inexpressible
            return
        self.bound[name] = value
        if (text := self.expression(value)) != name:
            self.lines.append(f"{name} = {text}")

    def saved(self, value: Any) -> str:
        data = io.BytesIO()
        try:
            torch.save(value, data)
        except Exception as error:
            raise Inexpressible from error
        name = str(len(self.files))
        self.files[name] = data.getvalue()
        return f"load({name})"

    def keyword_argument(self, name: str, value: Any) -> str:
        if name.isascii() and name.isidentifier() and not keyword.iskeyword(name):
            return f"{name}={self.expression(value)}"
        return f"**{self.expression({name: value})}"

    def expression(self, value: Any) -> str:
        if value is None or type(value) in (bool, int, str, bytes, torch.dtype, torch.Size, torch.memory_format):
            return repr(value)
        if type(value) in (float, complex):
            return repr(value) if abs(value) < float("inf") else f"{type(value).__name__}('{value}')"
        if isinstance(value, torch.device):
            return f"torch.device('{value}')"
        if isinstance(value, ast.Name):
            return value.id
        if type(value) in (list, tuple):
            items = ", ".join(map(self.expression, value))
            return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
        if type(value) is dict:
            return "{" + ", ".join(f"{self.expression(k)}: {self.expression(v)}" for k, v in value.items()) + "}"
        if isinstance(value, ModuleType):
            return self.imported(value)
        if isinstance(value, functools.partial):
            keywords = [self.keyword_argument(name, item) for name, item in value.keywords.items()]
            arguments = ", ".join([*map(self.expression, (value.func, *value.args)), *keywords])
            return f"{self.imported(functools)}.partial({arguments})"
        if isinstance(value, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
            return self.registered(value)
        if inspect.ismethod(value):
            return f"{self.expression(value.__self__)}.{value.__name__}"
        if compiled := getattr(value, "_torchdynamo_orig_callable", None):
            return f"torch.compile({self.expression(compiled)})"
        if inspect.isclass(inner := unwrapped(value)) or inspect.isroutine(inner):
            return self.named(value, inner)
        # A pickle finds its classes by name.
        for part in value.modules() if isinstance(value, torch.nn.Module) else [value]:
            home = sys.modules.get(type(part).__module__)
            if home is not None and not type(part).__module__.startswith("torch"):
                self.bind(type(part).__name__, type(part))
        return self.saved(value)

    def imported(self, module: ModuleType) -> str:
        name = import_name(module)
        if name is None:
            raise Inexpressible
        if file := getattr(module, "__file__", None):
            depth = name.count(".") + hasattr(module, "__path__")
            root = Path(file).resolve().parents[min(depth, len(Path(file).resolve().parents) - 1)]
            is_installed = any(
                root.is_relative_to(Path(sysconfig.get_path(key)).resolve()) for key in ("stdlib", "purelib")
            )
            if not is_installed and str(root) not in self.paths:
                self.paths.append(str(root))
        if name != "torch" and f"import {name}" not in self.lines:
            self.lines.append(f"import {name}")
        return name

    def registered(self, op: Any) -> str:
        qualified = getattr(op, "overloadpacket", op)._qualified_op_name
        if definition := torch._library.custom_ops.OPDEFS.get(qualified):
            module = sys.modules.get(definition._init_fn.__module__)
            if module is None or import_name(module) is None:
                raise Inexpressible
            self.imported(module)
        elif not qualified.startswith("aten::"):
            self.lines.append(f"# Import the module that registers {qualified} here.")
        return f"torch.ops.{op}"

    def named(self, value: Any, inner: Any) -> str:
        """`inner` is the function or the class, and `value` what its decorators have made of it."""
        name: str = inner.__name__
        for module in (sys.modules.get(getattr(inner, "__module__", None) or ""), torch, torch.nn.functional):
            if module is not None and getattr(module, name, None) is value and import_name(module):
                return f"{self.imported(module)}.{name}"
        if not isinstance(inner, FunctionType | type):
            raise Inexpressible
        node = syntax_of(inner)
        if not isinstance(node, ast.Lambda):
            if self.bound.setdefault(name, value) is not value:
                raise Inexpressible
            if self.bound.setdefault(f"def {name}", node) is not node:
                return name
        if isinstance(inner, FunctionType):
            node.args.defaults = [ast.Name(self.expression(default)) for default in inner.__defaults__ or ()]
        scope: dict[str, Any] = {}
        for function in [inner] if isinstance(inner, FunctionType) else methods_of(inner):
            scope |= visible_to(function)
        own = {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
        names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
        own |= {each.id for each in names if isinstance(getattr(each, "ctx", None), ast.Store)}
        for used in dict.fromkeys(each.id for each in names if each.id in scope and each.id not in own):
            self.bind(used, scope[used])
        if isinstance(node, ast.Lambda):
            return f"({ast.unparse(node)})"
        self.lines += ["", ast.unparse(node), ""]
        return name
