import os
import re
import subprocess
import sys
from pathlib import Path

from project import ROOT


def test_the_tutorial_takes_a_triton_kernel_from_its_bug_to_its_fix(tmp_path):
    """Python blocks are the files that the page names. A plain block is a part of what the command before it prints."""
    page = (ROOT / "docs" / "testing_tutorial.md").read_text()
    files = iter(re.findall(r"Save this as `(.*?)`", page))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    statuses = []
    for language, text in re.findall(r"```(\w*)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            (tmp_path / next(files)).write_text(text)
        elif language == "sh":
            done = subprocess.run(
                ["bash", "-e", "-c", text],
                cwd=tmp_path,
                env=os.environ | {"PATH": path},
                capture_output=True,
                text=True,
            )
            statuses.append(done.returncode)
        else:
            for line in text.splitlines():
                assert line.strip() in done.stdout + done.stderr, done.stdout + done.stderr
    assert statuses == [1, 1, 0]
