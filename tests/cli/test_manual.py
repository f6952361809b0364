import json
import os
import re
import subprocess
import sys
from pathlib import Path

import primref
import pytest
from manual import PAGES, blocks_of, examples
from project import EXAMPLE, ROOT, primref_command, run


@pytest.fixture
def folder(tmp_path, home):
    """With the files that the manual speaks of."""
    (tmp_path / "examples").symlink_to(home / "examples")
    for name in ("conform", "targets"):
        (tmp_path / name).symlink_to(ROOT / name)
    for name, ending in {"model.pt2": "pt2", "inputs.safetensors": "", "outputs.safetensors": ""}.items():
        (tmp_path / name).symlink_to(f"{EXAMPLE}.{ending or name}")
    return tmp_path


# The pages left out need a GPU, downloads or other systems.
@pytest.mark.parametrize(
    ("home", "blocks"),
    examples(
        "sh",
        but=[
            "cuda.md",
            "language_model.md",
            "models.md",
            "scoreboard.md",
            "testing.md",
            "testing_tutorial.md",
            "tutorial.md",
        ],
    ),
)
def test_commands_run(blocks, folder):
    script = "\n".join(line for line in "".join(blocks).splitlines() if not line.startswith("./dev"))
    path = os.pathsep.join([str(ROOT / "build"), str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(["bash", "-ec", script], cwd=folder, env=os.environ | {"PATH": path}, check=True)


@pytest.mark.parametrize(("home", "blocks"), examples("json"))
def test_files_open(home, blocks, tmp_path):
    for block in blocks:
        (file := tmp_path / "example.json").write_text(block)
        commands = {
            "primref.graph": ["check", file],
            "primref.target": ["decompose", f"{EXAMPLE}.pt2", "--to", file],
            "primref.cases": ["conform", file],
            "primref.known_failures": ["conform", "--generate", 9, "--known-failures", file],
        }
        primref_command(*commands[json.loads(block)["format"]])


def test_the_accelerator_is_the_target_that_the_manual_gives():
    blocks = blocks_of(ROOT / "docs" / "accelerator.md", "json")
    graph = primref.load(f"{EXAMPLE}.pt2")
    assert str(primref.decompose(graph, json.loads(blocks[0]))) == str(primref.decompose(graph, "accelerator"))


@pytest.mark.parametrize(("home", "blocks"), examples("cpp"))
def test_cpp_is_quoted_from_code_that_is_built(home, blocks):
    code = "".join(
        path.read_text() for name in ("examples/cpp", "refs", "tests/api") for path in (ROOT / name).rglob("*.cpp")
    )
    assert [line for line in "".join(blocks).splitlines() if line.strip() not in code] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(
        r"\]\((?!http)([^)# ]*)#?([^) ]*)\)", re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    ):
        assert (path := page.parent / target if target else page).exists()
        titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if heading else [""]
        assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_python_reference_is_current():
    printed = run(sys.executable, ROOT / "tools" / "python_reference.py")
    page = ROOT / "docs" / "python_reference.md"
    assert page.read_text() == printed, "run: python tools/python_reference.py > docs/python_reference.md"


def test_each_error_in_the_manual_is_one_that_the_code_has():
    folders = (
        "cli",
        "core",
        "decomp",
        "graph",
        "io",
        "kernels",
        "meta",
        "packaging",
        "prims",
        "python",
        "refs",
        "runtime",
    )
    files = [path for name in folders for path in (ROOT / name).rglob("*") if path.suffix in (".cpp", ".py", ".build")]
    code = re.sub(r'"\s+"', "", "".join(path.read_text() for path in files))
    messages = re.findall(r"^\| `(.*?)` \|", (ROOT / "docs" / "errors.md").read_text(), re.MULTILINE)
    assert len(messages) > 10
    assert [part for message in messages for part in message.split("…") if part.strip() not in code] == []


def test_each_command_has_an_example():
    for command in ("decompose", "check", "run", "dump", "conform", "diff", "ops"):
        assert f"Example:\n  primref {command} " in primref_command(command, "--help").stdout
