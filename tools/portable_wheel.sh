#!/usr/bin/env bash
# Leaves a manylinux_2_28 wheel in dist/: `portable_wheel.sh [PYTHON_VERSION]`. The compiler, glibc's headers and most
# libraries come from conda-forge, since Debian's need a newer glibc.
set -euo pipefail
cd "$(dirname "$0")/.."
version=${1:-3.12}
toolchain=$PWD/build-wheel/toolchain
interpreter=$PWD/build-wheel/python$version

if ! command -v micromamba >/dev/null; then
  echo "A portable wheel needs micromamba on PATH, to fetch its compiler from conda-forge." >&2
  exit 2
fi

# FOLDER PACKAGE...
environment() {
  local folder=$1
  shift
  [[ $(cat "$folder/packages" 2>/dev/null) == "$*" ]] && return
  rm -rf "$folder"
  micromamba create --yes --quiet --prefix "$folder" --channel conda-forge "$@"
  echo "$*" >"$folder/packages"
}

# The versions are the nearest to Debian 12's, with which primref is tested.
environment "$toolchain" gxx=12 sysroot_linux-64=2.28 binutils patchelf pkg-config llvmdev=14 zlib ncurses fmt=9.1 libzip \
  cli11=2.3 dlpack=0.8 nlohmann_json=3.11
# conda-forge has no protozero, and its Highway needs a newer libgcc than these systems have. Debian's needs none.
ln -sfn --target-directory "$toolchain/include" /usr/include/{protozero,hwy}
cp -a /usr/lib/x86_64-linux-gnu/libhwy.so* "$toolchain/lib"
sed -e "s|^prefix=.*|prefix=$toolchain|" -e 's|/x86_64-linux-gnu||' /usr/lib/x86_64-linux-gnu/pkgconfig/libhwy.pc \
  >"$toolchain/lib/pkgconfig/libhwy.pc"
environment "$interpreter" "python=$version" pip
"$interpreter/bin/python" -m pip install --quiet --requirement requirements-dev.txt auditwheel wheel

export PATH=$toolchain/bin:$interpreter/bin:$PATH LLVM_CONFIG=$toolchain/bin/llvm-config
export PKG_CONFIG_LIBDIR=$toolchain/lib/pkgconfig:$toolchain/share/pkgconfig:$interpreter/lib/pkgconfig
# Those systems' libstdc++ is too old for C++20, so primref has a hidden copy. fmt's shared library would use theirs.
export CXXFLAGS="-DFMT_HEADER_ONLY -isystem $toolchain/include"
export LDFLAGS="-static-libstdc++ -Wl,--exclude-libs,ALL -L$toolchain/lib -Wl,-rpath,$toolchain/lib,-rpath-link,$toolchain/lib"
python tools/build_wheel.py dist --toolchain "$toolchain" --platform manylinux_2_28_x86_64
