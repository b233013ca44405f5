#!/bin/bash
# Builds the binaries, npm packages and Python wheels into target/packages: build.sh [TARGET...]
# With no target it builds all four. It needs rustup and Python 3.11, and installs zig below target/tools.
# CAIRN_CARGO_CONFIG may name a file of settings for cargo.
set -euo pipefail
cd "$(dirname "$0")/.."

out=${CARGO_TARGET_DIR:-$PWD/target}
targets=$(python3 packaging/assemble.py --check "$@")

if ! cmp -s packaging/requirements.txt "$out/tools/zig/requirements.txt"; then
  python3 -m venv "$out/tools/zig"
  "$out/tools/zig/bin/pip" install --quiet -r packaging/requirements.txt
  cp packaging/requirements.txt "$out/tools/zig/"
fi
export PATH=$out/tools/zig/bin:$PATH
# The first version that runs on both kinds of Mac. zig would ask for one of the last three.
export MACOSX_DEPLOYMENT_TARGET=11.0

for target in $targets; do
  rustup target add "$target"
  linking=()
  if [[ $target == *-apple-darwin ]]; then
    # A dependency names CoreFoundation for the local time zone, which cairn never asks for. Apple's SDK is not
    # here, so an empty framework stands in. The link fails if any function of it is ever needed.
    linking=(-L "framework=$PWD/packaging/frameworks" -C "link-arg=-Wl,-dead_strip_dylibs")
  fi
  cargo-zigbuild rustc ${CAIRN_CARGO_CONFIG:+--config "$CAIRN_CARGO_CONFIG"} --release --locked --package cairn --bin cairn \
    --target "$target" -- ${linking[@]+"${linking[@]}"}
done
python3 packaging/assemble.py --target-dir "$out" "$@"
