"""primref as its users get it, used from outside the checkout."""

import shutil
import sys

from project import EXAMPLE, ROOT, run, with_inputs_and_outputs


def check_pip_install(requirement, folder):
    run(sys.executable, "-m", "venv", folder / "venv")
    scripts = folder / "venv" / "bin"
    run(scripts / "pip", "install", requirement, cwd=folder)
    run(scripts / "primref", "decompose", f"{EXAMPLE}.pt2", "-o", "lowered.json", cwd=folder)
    assert "matches" in run(scripts / "primref", "run", "lowered.json", *with_inputs_and_outputs(EXAMPLE), cwd=folder)
    assert run(scripts / "primref", "conform", "--backend", "cpu", cwd=folder).endswith(" 0 failed, 0 skipped\n")
    code = "import primref; print(primref.__file__, primref.load('lowered.json').outputs)"
    assert run(scripts / "python", "-c", code, cwd=folder).startswith(str(folder))


def test_the_wheel(tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "--no-deps", "-w", tmp_path, ROOT)
    check_pip_install(next(tmp_path.glob("*.whl")), tmp_path)


def test_pip_install_from_git(tmp_path):
    check_pip_install(f"git+file://{ROOT}", tmp_path)


def check_examples(build):
    assert "index_put(" in run(build / "lower", f"{EXAMPLE}.pt2")
    assert "where.self(" in run(build / "custom_rule", f"{EXAMPLE}.pt2")
    assert "relu: float32 = aten.where.self" in run(build / "compiler", f"{EXAMPLE}.pt2")


def test_the_installed_command_finds_its_golden_set(prefix):
    assert run(prefix / "bin" / "primref", "conform", "--backend", "meta").endswith(" 0 failed, 0 skipped\n")


def test_cmake(prefix, tmp_path):
    run("cmake", "-S", ROOT / "examples" / "cpp", "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    check_examples(tmp_path)


def test_meson_with_pkg_config(prefix, tmp_path):
    folder = next(prefix.rglob("primref.pc")).parent
    run("meson", "setup", tmp_path, ROOT / "examples" / "cpp", "--wrap-mode=nofallback", PKG_CONFIG_PATH=str(folder))
    run("ninja", "-C", tmp_path)
    check_examples(tmp_path)


def test_meson_subproject(tmp_path):
    project = shutil.copytree(ROOT / "examples" / "cpp", tmp_path / "project")
    run("git", "clone", "--quiet", ROOT, project / "subprojects" / "primref")
    # Unoptimised and without CUDA, since only the wiring is in question.
    options = ["-Doptimization=0", "-Dprimref:optimization=0", "-Dprimref:cuda=disabled"]
    run("meson", "setup", "build", "--force-fallback-for=primref", *options, cwd=project)
    run("ninja", "-C", "build", "lower", "custom_rule", "compiler", cwd=project)
    check_examples(project / "build")
