#!/bin/bash
# Fuzzes each target for SECONDS, starting from the inputs in fixtures/: run.sh SECONDS [TARGET...]
set -euo pipefail
cd "$(dirname "$0")/.."

targets=("${@:2}")
((${#targets[@]})) || mapfile -t targets < <(cargo fuzz list)
for target in "${targets[@]}"; do
  mkdir -p "fuzz/corpus/$target"
  # The workspace forbids unsafe code, so no sanitizer is needed, and with it no nightly compiler.
  cargo fuzz run --sanitizer none "$target" "fuzz/corpus/$target" "../fixtures/fuzz/$target" -- \
    -max_total_time="$1" -timeout=20 -rss_limit_mb=1024
done
