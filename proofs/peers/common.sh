# shellcheck shell=bash
# Sourced by the checks here: a scratch directory, and servers that end with the script.
set -euo pipefail

scratch=$(mktemp -d)
# A repository above it must not become the project.
export GIT_CEILING_DIRECTORIES=${scratch%/*}
servers=()
# Only those that still run: the id of one that has ended may be another process's by now.
trap 'jobs -pr | xargs kill -9 2>/dev/null || true; wait 2>/dev/null; rm -rf "$scratch"' EXIT

# start NAME COMMAND...: runs a server, with its output in a log.
start() {
  "${@:2}" >"$scratch/$1.log" 2>&1 &
  servers+=($!)
}

# await COMMAND...: retries for a minute.
await() {
  for _ in $(seq 120); do
    "$@" >/dev/null 2>&1 && return
    sleep 0.5
  done
  tail -n 20 "$scratch"/*.log
  "$@"
}

# refuses TEXT COMMAND...: the command must exit with 1, and say TEXT.
refuses() {
  local status=0
  "${@:2}" >"$scratch/refusal" 2>&1 || status=$?
  if [[ $status != 1 ]] || ! grep -qF -- "$1" "$scratch/refusal"; then
    echo "expected \"$1\" from ${*:2}, and got status $status:"
    cat "$scratch/refusal"
    return 1
  fi
}
