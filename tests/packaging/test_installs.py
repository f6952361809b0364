"""primref as its users get it, used from outside the checkout."""

import os
import re
import shutil
import subprocess

import pytest
from project import EXAMPLE, RELEASES, ROOT, environment_with, run, with_inputs_and_outputs

ON_EVERY_LINUX = r"vdso|ld-linux|^lib(c|m|z|dl|rt|pthread|gcc_s|stdc\+\+)\.so"


def check_install(scripts, folder):
    run(scripts / "primref", "decompose", f"{EXAMPLE}.pt2", "-o", "lowered.json", cwd=folder)
    assert "matches" in run(scripts / "primref", "run", "lowered.json", *with_inputs_and_outputs(EXAMPLE), cwd=folder)
    assert run(scripts / "primref", "conform", "--backend", "cpu", cwd=folder).endswith(" 0 failed, 0 skipped\n")
    code = "import primref; print(primref.__file__, primref.load('lowered.json').outputs)"
    assert run(scripts / "python", "-c", code, cwd=folder).startswith(str(scripts.parent))


def test_the_wheel_carries_its_libraries_and_their_licences(wheel_scripts, tmp_path):
    check_install(wheel_scripts, tmp_path)
    (packages,) = wheel_scripts.parent.glob("lib/*/site-packages")
    for binary in (next(packages.glob("primref/_core*.so")), packages / "primref.scripts" / "primref"):
        outside = {line.split()[0] for line in run("ldd", binary).splitlines() if str(packages) not in line}
        assert [name for name in outside if not re.search(ON_EVERY_LINUX, name)] == []
    licences = " ".join(path.name for path in packages.glob("primref-*/licenses/third-party/*"))
    assert all(
        name in licences for name in ("fmt", "hwy", "zip", "gomp", "llvm", "nlohmann", "protozero", "nanobind", "GPL-3")
    )


def test_the_wheel_has_the_cuda_backend(wheel_scripts, tmp_path):
    if "kernels/cuda/gpu/gpu.cpp" not in (ROOT / "build" / "compile_commands.json").read_text():
        pytest.skip("there is no CUDA toolkit")
    command = [wheel_scripts / "primref", "run", f"{EXAMPLE}.pt2", *with_inputs_and_outputs(EXAMPLE), "--backend"]
    assert "matches" in run(*command, "cuda-emulated", XDG_CACHE_HOME=str(tmp_path))
    on_gpu = subprocess.run([*command, "cuda"], capture_output=True, text=True)
    assert re.search("matches|needs an NVIDIA driver|looking for a GPU", on_gpu.stdout + on_gpu.stderr)
    licences = wheel_scripts.parent.glob("lib/*/site-packages/primref-*/licenses/third-party/*")
    assert {"cuda-runtime", "cub"} <= {path.stem for path in licences}


@pytest.mark.builds_again
def test_pip_install_from_git(tmp_path):
    check_install(environment_with(f"git+file://{ROOT}", tmp_path), tmp_path)


def test_a_build_names_the_packages_that_it_lacks(tmp_path):
    hidden = os.environ | {"PKG_CONFIG_LIBDIR": str(tmp_path), "CMAKE": "false"}
    result = subprocess.run(["meson", "setup", tmp_path / "build", ROOT], env=hidden, capture_output=True, text=True)
    assert result.returncode != 0
    assert re.search(r"apt install .*libfmt-dev .*libzip-dev .*libhwy-dev", result.stdout)


def check_examples(build):
    assert "index_put(" in run(build / "lower", f"{EXAMPLE}.pt2")
    assert "where.self(" in run(build / "custom_rule", f"{EXAMPLE}.pt2")
    assert "relu: float32 = aten.where.self" in run(build / "compiler", f"{EXAMPLE}.pt2")


def test_the_installed_command_finds_its_golden_set(prefix):
    assert run(prefix / "bin" / "primref", "conform", "--backend", "meta").endswith(" 0 failed, 0 skipped\n")


@pytest.mark.parametrize("examples", [ROOT / "examples", RELEASES[0] / "examples"], ids=["current", "released"])
def test_cmake(examples, prefix, tmp_path):
    run("cmake", "-S", examples / "cpp", "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    check_examples(tmp_path)


def test_meson_with_pkg_config(prefix, tmp_path):
    folder = next(prefix.rglob("primref.pc")).parent
    run("meson", "setup", tmp_path, ROOT / "examples" / "cpp", "--wrap-mode=nofallback", PKG_CONFIG_PATH=str(folder))
    run("ninja", "-C", tmp_path)
    check_examples(tmp_path)


@pytest.mark.builds_again
def test_meson_subproject(tmp_path):
    project = shutil.copytree(ROOT / "examples" / "cpp", tmp_path / "project")
    run("git", "clone", "--quiet", ROOT, project / "subprojects" / "primref")
    # Unoptimised and without CUDA, since only the wiring is in question.
    options = ["-Doptimization=0", "-Dprimref:optimization=0", "-Dprimref:cuda=disabled"]
    run("meson", "setup", "build", "--force-fallback-for=primref", *options, cwd=project)
    run("ninja", "-C", "build", "lower", "custom_rule", "compiler", cwd=project)
    check_examples(project / "build")
