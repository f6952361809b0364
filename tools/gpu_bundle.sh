#!/usr/bin/env bash
# Packs into one folder (gpu-bundle/ unless another is named) all that a machine with a GPU, Python 3.12 and PyTorch
# needs to check and time the CUDA backend. PYTHON312 may name the interpreter to build the module for.
set -euo pipefail
bundle=$(realpath -m "${1:-$(dirname "$0")/../gpu-bundle}")
cd "$(dirname "$0")/.."
build=$PWD/build-gpu-bundle

refuse() {
  echo "gpu_bundle.sh: $*" >&2
  exit 2
}

first_that_exists() {
  for path in "$@"; do
    [[ -e $path ]] && echo "$path" && return
  done
  refuse "none of these exists: $*"
}

find_python() {
  if [[ -n ${PYTHON312:-} ]]; then
    echo "$PYTHON312"
  elif ! command -v python3.12; then
    command -v micromamba >/dev/null || refuse "it needs python3.12, PYTHON312, or micromamba to fetch one"
    micromamba create --yes --quiet --prefix "$build/python3.12" --channel conda-forge python=3.12 >&2
    echo "$build/python3.12/bin/python"
  fi
}

configure() {
  local python
  python=$(find_python)
  "$python" -m venv "$build/venv"
  "$build/venv/bin/pip" install --quiet "$(grep ^nanobind requirements-dev.txt)"
  printf "[binaries]\npython = '%s'\n" "$build/venv/bin/python" >"$build/python.ini"
  meson setup "$build" --native-file "$build/python.ini" -Dcuda=enabled -Dpython=enabled -Dtests=disabled
}

# Any machine that runs PyTorch has the C and C++ runtimes.
shared_libraries() {
  ldd "$@" | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so/ { print $3 }' | sort -u
}

[[ ! -e $bundle || -e $bundle/run.py || -z $(ls -A "$bundle") ]] || refuse "$bundle holds something other than a bundle"
workloads=$(first_that_exists bench/workloads.py ../shared/bench/workloads.py)
[[ -e $build/build.ninja ]] || configure
ninja -C "$build"

staging=$(mktemp -d)
trap 'rm -r "$staging"' EXIT
mkdir "$staging"/{bin,lib,python,cases,other_cases}
cp "$build/primref" "$staging/bin"
cp -rL "$build/python/primref" "$staging/python"
rm -rf "$staging"/python/primref/{*.p,__pycache__}
binaries=("$staging/bin/primref" "$staging"/python/primref/*.so)
strip "${binaries[@]}"
shared_libraries "${binaries[@]}" | xargs cp -L --target-directory "$staging/lib"
cp -rL golden/* "$staging/cases"
# These have ops outside the indexing family, which the backend may skip.
mv "$staging"/cases/recorded/{pointwise,reductions}.json "$staging/other_cases"
# Where the full set of cases is at hand, it replaces the golden selection from it.
[[ ! -d ../shared/cases ]] || cp ../shared/cases/*.json "$staging/cases"

mkdir -p "$bundle"
rm -rf "$bundle/unpacked"
tar -C "$staging" -czf "$bundle/primref.tar.gz" .
install -m 644 tools/gpu_bundle/*.py "$workloads" "$bundle"
echo "$bundle holds $(du -sm "$bundle" | cut -f1) MiB. On the GPU machine: python3 $(basename "$bundle")/run.py"
