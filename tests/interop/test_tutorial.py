import os
import re
import sys

from project import ROOT, run


def printed_by_steps(page, folder):
    """Runs each block of a tutorial in a process of its own."""
    blocks = re.findall(r"```(python|sh)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    path = os.pathsep.join([str(ROOT / "build"), os.environ["PATH"]])
    shells = {"python": sys.executable, "sh": "bash"}
    return [run(shells[language], "-c", code, cwd=folder, PATH=path) for language, code in blocks]


def test_the_tutorial_takes_a_pretrained_model_to_xla(tmp_path):
    printed = printed_by_steps("tutorial.md", tmp_path)[-1]
    similarities = [float(number) for number in re.findall(r"-?\d\.\d*", printed)]
    assert similarities[1] > 0.4 > similarities[2]


def test_a_language_model_answers_on_xla_and_on_the_cpu_backend(tmp_path):
    _, on_xla, on_cpu, _ = printed_by_steps("language_model.md", tmp_path)
    assert "Paris" in on_xla and on_xla == on_cpu
    module = (tmp_path / "decode.mlir").read_text()
    assert module.count("tf.aliasing_output") == module.count('"stablehlo.scatter"') == 60
    assert "stablehlo.transpose" not in module
    for large in [tmp_path / "step.pt2", *tmp_path.glob("*.safetensors")]:
        large.unlink()
