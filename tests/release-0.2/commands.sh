#!/usr/bin/env bash
# What release 0.2 added to the command line. Arguments: the command, and the built plugin.cpp.
set -euo pipefail
command=$1 plugin=(--plugin "$2") here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

expect() {
  local status=0
  "$command" "${@:2}" >out 2>&1 || status=$?
  ((status == $1)) || { echo "expected status $1, got $status: ${*:2}" && cat out && exit 1; }
}

expect 0 check 'pinned_r*' "${plugin[@]}" --dtype f32,f8_e4m3 --baseline last.json --json last.json
expect 3 check pinned_right "${plugin[@]}" --dtype f32 --max-resolution 1e-9
expect 0 check "${plugin[@]}" --only pinned_right
expect 0 fuzz pinned_right "${plugin[@]}" --dtype f32 --cases 20 --magnitude 100

worse=(check 'pinned_*' "${plugin[@]}" --dtype f32 --baseline last.json --json last.json)
expect 1 "${worse[@]}"
test -e last.json.rejected
expect 1 "${worse[@]}" --accept
expect 0 "${worse[@]}"

expect 1 replay "$here/replay.safetensors" "${plugin[@]}"

# The stored report's ids are still those of its cases, and writing it again loses no value.
expect 0 check "${plugin[@]}" --device cpu --baseline "$here/report.json" --json today.json
jq -e 'all(.changes[]; .change == "still_failing")' today.json
for report in "$here"/*report.json; do
  expect 1 merge "$report" --json again.json
  jq -e --slurpfile again again.json \
    'del(.format, .shard) | . as $old | all(paths(type != "object" and type != "array"); . as $path
      | ($old | getpath($path)) == ($again[0] | getpath($path)))' "$report"
done
