"""The examples in the README and under docs/, and those in each release's manual."""

import re

import pytest
from project import RELEASES, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def examples(language, but=()):
    """For `parametrize`: the folder that holds `examples/`, and the blocks, for each page that has some."""
    pages = {page.name: (ROOT, page) for page in PAGES if page.name not in but}
    for release in RELEASES:
        pages |= {f"{release.name}/{page.name}": (release, page) for page in sorted(release.glob("manual/*.md"))}
    found = {name: (home, blocks_of(page, language)) for name, (home, page) in pages.items()}
    return [pytest.param(home, blocks, id=name) for name, (home, blocks) in found.items() if blocks]
