#!/usr/bin/env bash
# Packs into one folder (gpu-bundle/ unless another is named) all that a machine with a GPU, Python 3.12 and PyTorch
# needs to check and time the CUDA backend. It takes the ordinary build, in build/. GPU_PYTHON may name an interpreter
# of that machine's version, and MORE_CASES a folder of case files to add to the golden ones.
set -euo pipefail
bundle=$(realpath -m "${1:-$(dirname "$0")/../gpu-bundle}")
more_cases=${MORE_CASES:+$(realpath "$MORE_CASES")}
cd "$(dirname "$0")/.."

refuse() {
  echo "gpu_bundle.sh: $*" >&2
  exit 2
}

find_python() {
  local fetched=$PWD/build/python3.12
  if [[ -n ${GPU_PYTHON:-} ]]; then
    echo "$GPU_PYTHON"
  # pyenv puts a python3.12 on PATH that may not run.
  elif ! python3.12 -c 'import sys; print(sys.executable)' 2>/dev/null; then
    command -v micromamba >/dev/null || refuse "it needs python3.12, GPU_PYTHON, or micromamba to fetch one"
    [[ -x $fetched/bin/python ]] || micromamba create --yes --quiet --prefix "$fetched" --channel conda-forge python=3.12 >&2
    echo "$fetched/bin/python"
  fi
}

# Any machine that runs PyTorch has the C and C++ runtimes.
shared_libraries() {
  ldd "$@" | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so/ { print $3 }' | sort -u
}

[[ ! -e $bundle || -e $bundle/run.py || -z $(ls -A "$bundle") ]] || refuse "$bundle holds something other than a bundle"
[[ -e build/build.ninja ]] || refuse "it needs the build that ./dev build leaves"
ninja -C build --quiet all tests/primref_machine_tests >&2
python=$(find_python)
module=$(python3 tools/module_for_python.py build "$python")

staging=$(mktemp -d)
trap 'rm -r "$staging"' EXIT
mkdir "$staging"/{bin,lib,python,cases}
cp build/primref build/tests/primref_machine_tests "$staging/bin"
tar -C build/python --dereference --exclude '*.p' --exclude '*.so' -c primref | tar -C "$staging/python" -x
cp "$module" "$staging/python/primref"
binaries=("$staging"/bin/* "$staging"/python/primref/*.so)
strip "${binaries[@]}"
shared_libraries "${binaries[@]}" | xargs cp -L --target-directory "$staging/lib"
cp -rL golden/* "$staging/cases"
[[ -z $more_cases ]] || cp -rL "$more_cases" "$staging/cases/more"
cp -r --parents bench examples/findings tools tests/interop "$staging"

mkdir -p "$bundle"
rm -rf "$bundle/unpacked"
tar -C "$staging" --exclude __pycache__ --use-compress-program "gzip -3" -cf "$bundle/primref.tar.gz" .
install -m 644 tools/gpu_bundle/*.py "$bundle"
echo "$bundle holds $(du -sm "$bundle" | cut -f1) MiB. On the GPU machine: python3 $(basename "$bundle")/run.py"
