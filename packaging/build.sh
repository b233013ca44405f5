#!/bin/bash
# Builds the binaries, npm packages and Python wheels into target/packages: build.sh [TARGET...]
# With no target it builds all four. It needs rustup and Python 3.11, and installs zig below target/tools.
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

flags=()
for target in $targets; do
  rustup target add "$target"
  flags+=(--target "$target")
done
cargo zigbuild --release --locked --package cairn "${flags[@]}"
python3 packaging/assemble.py --target-dir "$out" "$@"
