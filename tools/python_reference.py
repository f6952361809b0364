"""Prints docs/python_reference.md from the package's signatures and docstrings. It needs no PyTorch."""

import ast
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import primref

PACKAGE = Path(__file__).resolve().parent.parent / "python" / "primref"
# Each module's own file, and those from which it takes further names.
MODULES = {
    "primref.torch": ["torch.py", "_fx/runner.py", "_fx/compiling.py"],
    "primref.conform": ["conform/__init__.py"],
    "primref.testing": ["testing/__init__.py", "testing/memory.py", "testing/report.py"],
    "primref.cuda": ["cuda.py"],
}
HEADING = """# Python reference

[Python](python.md) shows how these fit together. `tools/python_reference.py` prints this page from the docstrings.
"""

Definition = ast.FunctionDef | ast.ClassDef


def definitions(body: list[ast.stmt]) -> dict[str, Definition]:
    return {node.name: node for node in body if isinstance(node, Definition) and not node.name.startswith("_")}


def tree(file: str) -> ast.Module:
    return ast.parse((PACKAGE / file).read_text())


def doc_of(node: Definition, live: Any) -> str:
    """The extension's docstrings are not in its stub, and start with a signature."""
    text = ast.get_docstring(node) or (inspect.getdoc(live) if live is not None else None) or ""
    text = re.sub(r"\A(\w*\(.*\) -> .*\n*)+", "", text).strip()
    if not text:
        raise ValueError(f"{node.name} has no docstring")
    return text


def signature(node: Definition) -> str:
    if isinstance(node, ast.ClassDef):
        makers = [each for each in node.body if isinstance(each, ast.FunctionDef) and each.name == "__init__"]
        return signature(makers[0]).replace("__init__", node.name).removesuffix(" -> None") if makers else node.name
    result = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    if any(ast.unparse(decorator) == "property" for decorator in node.decorator_list):
        return node.name + result.replace(" ->", ":")
    return f"{node.name}({re.sub(r'^self(, )?', '', ast.unparse(node.args))}){result}"


def section(node: Definition, live: Any = None) -> Iterator[str]:
    yield f"### `{node.name}`\n\n`{signature(node)}`\n\n{doc_of(node, live)}\n"
    members = definitions(node.body) if isinstance(node, ast.ClassDef) else {}
    for name, member in members.items():
        yield f"- `{signature(member)}`. {' '.join(doc_of(member, getattr(live, name, None)).split())}"
    if members:
        yield ""


def lines() -> Iterator[str]:
    yield HEADING + "\n## primref\n"
    known = definitions(tree("_core.pyi").body) | definitions(tree("__init__.py").body)
    for name in primref.__all__:
        if name in known:
            yield from section(known[name], getattr(primref, name))
    for module, (own, *others) in MODULES.items():
        yield f"## {module}\n\n{ast.get_docstring(tree(own))}\n"
        imported = {alias.name for node in tree(own).body if isinstance(node, ast.ImportFrom) for alias in node.names}
        taken = [node for file in others for node in definitions(tree(file).body).values() if node.name in imported]
        for node in [*definitions(tree(own).body).values(), *taken]:
            yield from section(node)


if __name__ == "__main__":
    print("\n".join(lines()).rstrip())
