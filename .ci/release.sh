#!/bin/sh
# Makes an xbuild binary and its wheel that run on glibc 2.17 and later, and prints their paths.
# Needs cargo, python3 and micromamba. Usage: .ci/release.sh [OUT], where OUT is dist by default.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
out=${1:-$root/dist}
work=${CARGO_TARGET_DIR:-$root/target}/glibc-2.17
mkdir -p "$out" "$work"
work=$(cd "$work" && pwd)

arch=$(uname -m)
case $arch in
x86_64) platform=linux-64 ;;
*) platform=linux-$arch ;;
esac
cc=$work/toolchain/bin/$arch-conda-linux-gnu-gcc
if [ ! -s "$work/builtin.specs" ]; then
    micromamba create --yes --quiet --prefix "$work/toolchain" --override-channels --channel conda-forge \
        "gcc_$platform=12" "sysroot_$platform=2.17" >&2
    # conda's own specs would put the toolchain's directory into the binary's search path.
    "$cc" -dumpspecs >"$work/builtin.specs"
fi

CC="$cc" cargo rustc --manifest-path "$root/Cargo.toml" --release --locked --target-dir "$work" --bin xbuild -- \
    -C "linker=$cc" -C "link-arg=-specs=$work/builtin.specs"

# Repair refuses the wheel unless the tag is true.
export XBUILD_BINARY="$work/release/xbuild" AUDITWHEEL_PLAT="manylinux_2_17_$arch"
wheel=$("$XBUILD_BINARY" wheel --repair --build-dir "$work/xbuild" --out "$out" "$root")
install -m 755 "$XBUILD_BINARY" "$out/xbuild"
printf '%s\n' "$out/xbuild" "$wheel"
