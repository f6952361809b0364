"""Builds a wheel that carries the libraries it needs, and their licences.

It is for the Python that runs this script. From 3.12 on it uses the stable ABI, and so serves every later Python too.
It has the CUDA backend if this machine has the toolkit, whose runtime NVIDIA's terms allow it to carry.
`portable_wheel.sh` runs this with a compiler and libraries for an older glibc.
"""

import argparse
import json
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
BUILT_IN = [
    "include/nlohmann/json.hpp",
    "include/CLI/CLI.hpp",
    "include/dlpack/dlpack.h",
    "include/protozero/pbf_builder.hpp",
]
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


def debian_licences(file: str) -> dict[str, str]:
    package = output_of("dpkg-query", "--search", f"*/{file}").split(":")[0]
    text = Path("/usr/share/doc", package, "copyright").read_text(errors="replace")
    # Debian's files point to these for their full text.
    common = re.findall(r"/usr/share/common-licenses/([\w-]+(?:\.\d)?)", text)
    return {package: text} | {name: Path("/usr/share/common-licenses", name).read_text() for name in common}


def conda_licences(file: str, toolchain: Path) -> dict[str, str]:
    """Empty unless a package of the toolchain has the file and a licence's text, which GCC's packages lack."""
    for record in toolchain.glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        if any(f"{toolchain / path}".endswith(f"/{file}") for path in package["files"]):
            texts = sorted(filter(Path.is_file, Path(package["extracted_package_dir"], "info/licenses").rglob("*")))
            return {package["name"]: "\n\n".join(map(Path.read_text, texts))} if texts else {}
    return {}


def has_cuda(wheel: Path) -> bool:
    return b"built without the CUDA toolkit" not in next(wheel.glob("primref/_core*.so")).read_bytes()


def cuda_licences() -> dict[str, str]:
    # The nvcc on PATH may be a wrapper in another folder, so it is asked where the real one is.
    dry_run = [shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc", "--dryrun", "-E", "-x", "cu", "/dev/null"]
    steps = subprocess.check_output(dry_run, stderr=subprocess.STDOUT, text=True)
    toolkit = Path(re.findall("_HERE_=(.*)", steps)[0]).resolve().parent
    terms = next((path for pattern in NVIDIA_LICENCES for path in toolkit.glob(pattern)), None)
    if terms is None:
        sys.exit(f"The wheel carries the CUDA runtime, and its licence is not in {toolkit}")
    cub = next(toolkit.glob("include/**/cub/cub.cuh")).read_text()
    return {"cuda-runtime": terms.read_text(), "cub": cub.partition("#pragma")[0]}


def licences(wheel: Path, toolchain: Path | None) -> dict[str, str]:
    # auditwheel puts a hash into each library's name.
    carried = [re.sub(r"-[0-9a-f]{8}(?=\.so)", "", path.name) for path in (wheel / "primref.libs").iterdir()]
    llvm = output_of(os.environ.get("LLVM_CONFIG", "llvm-config"), "--libdir").lstrip("/")
    linked = [f"{llvm}/libLLVMSupport.a", *(["include/fmt/format.h", "libstdc++.a"] if toolchain else [])]
    texts: dict[str, str] = {}
    for file in carried + linked + BUILT_IN:
        texts |= (toolchain and conda_licences(file, toolchain)) or debian_licences(file)
    nanobind = {file.name: file for file in metadata.files("nanobind") or []}
    texts["nanobind"] = nanobind["LICENSE"].read_text()
    texts["robin-map"] = nanobind["robin_map.h"].read_text().partition("*/")[0]
    return texts | (cuda_licences() if has_cuda(wheel) else {})


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("destination", type=Path)
    cli.add_argument("--toolchain", type=Path, help="the conda environment that has the compiler and the libraries")
    cli.add_argument("--platform", help="fail unless the wheel can have this tag")
    arguments = cli.parse_args()
    is_stable = sys.version_info >= (3, 12) and not sysconfig.get_config_var("Py_GIL_DISABLED")
    options = [f"-Csetup-args=-Dpython.allow_limited_api={str(is_stable).lower()}"]
    with tempfile.TemporaryDirectory() as name:
        plain, repaired, unpacked = (Path(name, step) for step in ("plain", "repaired", "unpacked"))
        python("pip", "wheel", "--no-build-isolation", "--no-deps", *options, "-w", plain, ROOT)
        platform = ["--only-plat", "--plat", arguments.platform] if arguments.platform else []
        python("auditwheel", "repair", *platform, "-w", repaired, *plain.iterdir())
        python("wheel", "unpack", "-d", unpacked, *repaired.iterdir())
        (wheel,) = unpacked.iterdir()
        if not has_cuda(wheel):
            print("There is no CUDA toolkit, so this wheel has no cuda backend.", file=sys.stderr)
        folder = next(wheel.glob("*.dist-info")) / "licenses" / "third-party"
        folder.mkdir(parents=True)
        for package, text in licences(wheel, arguments.toolchain).items():
            (folder / f"{package}.txt").write_text(text)
        arguments.destination.mkdir(parents=True, exist_ok=True)
        python("wheel", "pack", "-d", arguments.destination, wheel)


if __name__ == "__main__":
    main()
