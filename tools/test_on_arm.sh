#!/usr/bin/env bash
# Cross-compiles the command for aarch64 in build-arm/, and runs the goldens, generated calls and programs under qemu:
# `test_on_arm.sh [CALLS]`. It needs Debian's g++-aarch64-linux-gnu, qemu-user and mmdebstrap.
set -euo pipefail
cd "$(dirname "$0")/.."
calls=${1:-5000}
root=$PWD/build-arm/root
libraries=libstdc++-12-dev,libgomp1,llvm-14-dev,libtinfo-dev,zlib1g-dev,libfmt-dev,nlohmann-json3-dev,libzip-dev
libraries+=,libprotozero-dev,libcli11-dev,libdlpack-dev,libhwy-dev

# The Arm libraries are unpacked into a folder, since installing them would replace this machine's own.
if [[ $(cat "$root/packages" 2>/dev/null) != "$libraries" ]]; then
  rm -rf build-arm
  mkdir build-arm
  mmdebstrap --quiet --variant=extract --architectures=arm64 --include="$libraries" bookworm "$root"
  # A link to an absolute path would lead out of the folder.
  find "$root" -type l -lname '/*' -exec sh -c 'ln -sfn "$0$(readlink "$1")" "$1"' "$root" {} \;
  echo "$libraries" >"$root/packages"
fi

cat >build-arm/cross.ini <<EOF
[binaries]
cpp = ['ccache', 'aarch64-linux-gnu-g++', '--sysroot=$root']
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkg-config = 'pkg-config'
llvm-config = ['qemu-aarch64', '-L', '$root', '$root/usr/lib/llvm-14/bin/llvm-config']

[properties]
sys_root = '$root'
pkg_config_libdir = ['$root/usr/lib/aarch64-linux-gnu/pkgconfig', '$root/usr/share/pkgconfig']

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
EOF
[[ -e build-arm/build.ninja ]] ||
  env -u LLVM_CONFIG meson setup build-arm --cross-file build-arm/cross.ini -Dcuda=disabled -Dpython=disabled -Dtests=disabled
ninja -C build-arm primref

conform() {
  echo "conform $*"
  qemu-aarch64 -cpu neoverse-n1 -L "$root" build-arm/primref conform --timeout 300 --failures build-arm/failures "$@" | tail -n 1
}
conform --backend reference
conform --backend cpu
conform --backend cpu --generate "$calls"
conform --backend cpu --generate "$calls" --seed 1 --target prims
conform --backend cpu --programs $((calls / 20))
