import os
import re
import sys

from project import ROOT, run


def test_the_tutorial_takes_a_pretrained_model_to_xla(tmp_path):
    blocks = re.findall(r"```(python|sh)\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL)
    path = os.pathsep.join([str(ROOT / "build"), os.environ["PATH"]])
    for language, code in blocks:
        printed = run(sys.executable if language == "python" else "bash", "-c", code, cwd=tmp_path, PATH=path)
    similarities = [float(number) for number in re.findall(r"-?\d\.\d*", printed)]
    assert similarities[1] > 0.4 > similarities[2]
