#!/usr/bin/env bash
# The command line of release 0.1. Arguments: the command, and the built plugin.cpp.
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

expect 0 --version
grep -qE '^gradcheck [0-9]+\.[0-9]+\.[0-9]+$' out
expect 0 --help
expect 0 devices
expect 0 list "${plugin[@]}" --names
grep -qx pinned_right out

limits=(--threads 1 --timeout 60s --max-memory 8G)
reports=(--junit r.xml --html r.html -v --verbose)
selection=(pinned_right "${plugin[@]}" --dtype f32 --device cpu --seed 1)
cases=("${selection[@]}" --shapes 2x3 --attr scale=2 --property Pinned --preset fast --precision double
  --max-evaluations 1000 --probe-on-host "${limits[@]}" "${reports[@]}")
expect 0 check "${cases[@]}" --shard 1/1 --run-id night --json shard.json
expect 0 merge shard.json --json merged.json "${reports[@]}"
expect 0 check "${cases[@]}" --baseline merged.json
expect 0 fuzz "${cases[@]}" --cases 20 --time 1m --max-elements 100 --out found --json f.json
expect 0 coverage "${selection[@]}" "${limits[@]}" --json c.json
expect 2 check pinned_right "${plugin[@]}" --no-such-flag
expect 3 check pinned_right "${plugin[@]}" --dtype bf16

stored=$here/replay.safetensors
expect 1 replay "$stored" "${plugin[@]}" "${limits[@]}" --json replayed.json
expect 1 check pinned_wrong "${plugin[@]}" --inputs "$stored"
expect 0 check pinned_right "${plugin[@]}" --inputs "$stored"
expect 0 replay "$stored" "${plugin[@]}" --baseline replayed.json

expect 0 diff "$stored" "$stored" --rtol 1e-3 --atol 0 --equal-nan
expect 0 diff "$stored" "$stored" --threshold 0 --tensor input0
expect 0 manifest write "$stored" -o m.json --allow-extra 'x*'
expect 0 manifest write "$stored" --out m.json
expect 0 manifest check "$stored" m.json --allow-extra 'y*'
expect 1 manifest check "$stored" "$here/manifest.json"

# The stored report's ids are still those of its cases, and writing it again loses no value.
expect 0 check pinned_right "${plugin[@]}" --baseline "$here/report.json" --json today.json
jq -e 'all(.changes[]; .change == "gone")' today.json
for report in "$here"/*report.json; do
  expect 1 merge "$report" --json again.json
  jq -e --slurpfile again again.json \
    'del(.format, .shard) | . as $old | all(paths(type != "object" and type != "array"); . as $path
      | ($old | getpath($path)) == ($again[0] | getpath($path)))' "$report"
done
