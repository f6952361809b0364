"""The examples in the README and under docs/."""

import re

import pytest
from project import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(language, but=()):
    """For `parametrize`: the blocks of each page that has some."""
    found = {page.name: re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL) for page in PAGES}
    return [pytest.param(blocks, id=name) for name, blocks in found.items() if blocks and name not in but]
