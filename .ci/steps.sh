# shellcheck shell=bash
# Sourced by .ci/run: steps that are timed and logged, in lanes that run side by side.

mkdir -p target/ci
logs=$(mktemp -d "$PWD/target/ci/run-XXXXXX")

# step COMMAND...: runs a check, and prints its output in one piece when it ends.
# A failure does not stop the other checks. `conclude` reports it.
step() {
  local log status verdict=ok wall user system row TIMEFORMAT='%0R %0U %0S'
  log=$(mktemp "$logs/step-XXXXXX")
  # Within `if` or before `||`, bash would not stop a function at its first failing command.
  set +e
  { time { (set -e && "$@") >"$log" 2>&1; }; } 2>"$log.time"
  status=$?
  set -e
  ((status == 0)) || verdict=FAILED
  read -r wall user system < <(tail -n 1 "$log.time")
  row=$(printf '%-6s %5d %5d %5d  %s' $verdict $SECONDS "$wall" $((user + system)) "${*//$PWD\//}")
  echo "$row" >>"$logs/steps"
  { echo "== $row" && cat "$log"; } >"$log.report"
  ((status == 0)) || cat "$log.report" >>"$logs/failures"
  flock "$logs/steps" cat "$log.report"
}

# together LANE...: runs these functions side by side, and waits for them all.
together() {
  local lane processes=()
  for lane; do
    # Bash would have a background job ignore SIGINT, which both Ctrl-C and some tests send.
    (trap - INT QUIT && "$lane") &
    processes+=($!)
  done
  for lane in "${processes[@]}"; do wait "$lane"; done
}

# Prints every step's seconds, then the output of each failed step again, so that a log ends with the cause.
# It fails if any step did.
conclude() {
  local passed failed
  passed=$(awk '$1 == "ok"' "$logs/steps" | wc -l)
  failed=$(awk '$1 != "ok"' "$logs/steps" | wc -l)
  echo "== $SECONDS s in all"
  echo "       ended  wall   CPU"
  cat "$logs/steps"
  ((failed == 0)) || cat "$logs/failures"
  echo "steps: $passed passed, $failed failed"
  ((failed == 0))
}
