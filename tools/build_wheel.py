"""Builds a wheel that carries the libraries it needs, and their licences: `build_wheel.py FOLDER`.

It is for the Python that runs this script. From 3.12 on it uses the stable ABI, and so serves every later Python too.
It has the CUDA backend if this machine has the toolkit, whose runtime NVIDIA's terms allow it to carry.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Code that is compiled or linked into primref's own files, by one file of each Debian package.
BUILT_IN = ["include/nlohmann/json.hpp", "include/CLI/CLI.hpp", "include/dlpack/dlpack.h"]
# Where NVIDIA's installer, its Debian packages and its wheels keep the toolkit's licence.
NVIDIA_LICENCES = [
    "EULA.txt",
    "LICENSE",
    "../../share/doc/cuda-cudart-*/copyright",
    "share/doc/nvidia-cuda-dev/copyright",
    "**/nvidia_cuda_runtime*/**/License.txt",
]


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True).strip()


def python(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *arguments], check=True)


def debian_licence(pattern: str) -> tuple[str, Path]:
    package = output_of("dpkg-query", "--search", pattern).split(":")[0]
    return package, Path("/usr/share/doc", package, "copyright")


def has_cuda(wheel: Path) -> bool:
    return b"built without the CUDA toolkit" not in next(wheel.glob("primref/_core*.so")).read_bytes()


def cuda_licences() -> dict[str, str]:
    toolkit = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parent.parent
    terms = next((path for pattern in NVIDIA_LICENCES for path in toolkit.glob(pattern)), None)
    if terms is None:
        sys.exit(f"The wheel carries the CUDA runtime, and its licence is not in {toolkit}")
    cub = next(toolkit.glob("include/**/cub/cub.cuh")).read_text()
    return {"cuda-runtime": terms.read_text(), "cub": cub.partition("#pragma")[0]}


def licences(wheel: Path) -> dict[str, str]:
    # auditwheel puts a hash into each library's name.
    carried = [re.sub(r"-[0-9a-f]{8}(?=\.so)", "", path.name) for path in (wheel / "primref.libs").iterdir()]
    llvm = f"{output_of(os.environ.get('LLVM_CONFIG', 'llvm-config'), '--libdir')}/libLLVMSupport.a"
    found = dict(map(debian_licence, [llvm, *(f"*/{name}" for name in carried + BUILT_IN)]))
    # Debian's files point to these for their full text.
    for path in list(found.values()):
        for name in re.findall(r"/usr/share/common-licenses/([\w-]+(?:\.\d)?)", path.read_text(errors="replace")):
            found[name] = Path("/usr/share/common-licenses", name)
    texts = {name: path.read_text() for name, path in found.items()}
    nanobind = {file.name: file for file in metadata.files("nanobind") or []}
    texts["nanobind"] = nanobind["LICENSE"].read_text()
    texts["robin-map"] = nanobind["robin_map.h"].read_text().partition("*/")[0]
    return texts | (cuda_licences() if has_cuda(wheel) else {})


def main(destination: Path) -> None:
    is_stable = sys.version_info >= (3, 12) and not sysconfig.get_config_var("Py_GIL_DISABLED")
    options = [f"-Csetup-args=-Dpython.allow_limited_api={str(is_stable).lower()}"]
    with tempfile.TemporaryDirectory() as name:
        plain, repaired, unpacked = (Path(name, step) for step in ("plain", "repaired", "unpacked"))
        python("pip", "wheel", "--no-build-isolation", "--no-deps", *options, "-w", plain, ROOT)
        python("auditwheel", "repair", "-w", repaired, *plain.iterdir())
        python("wheel", "unpack", "-d", unpacked, *repaired.iterdir())
        (wheel,) = unpacked.iterdir()
        if not has_cuda(wheel):
            print("There is no CUDA toolkit, so this wheel has no cuda backend.", file=sys.stderr)
        folder = next(wheel.glob("*.dist-info")) / "licenses" / "third-party"
        folder.mkdir(parents=True)
        for package, text in licences(wheel).items():
            (folder / f"{package}.txt").write_text(text)
        destination.mkdir(parents=True, exist_ok=True)
        python("wheel", "pack", "-d", destination, wheel)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
