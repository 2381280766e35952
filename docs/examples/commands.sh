#!/usr/bin/env bash
# The manual's commands, on the plug-in of start/. Run it in an empty folder, with the prefix of an
# installed gradcheck.
set -euo pipefail
PATH=$1/bin:$PATH

cp "$(dirname "$0")"/start/* .
cmake -B build -D CMAKE_BUILD_TYPE=Release -D CMAKE_PREFIX_PATH="$1" && cmake --build build
gradcheck check --plugin build/libmy_ops.so
gradcheck fuzz --plugin build/libmy_ops.so --time 5s
gradcheck check --plugin build/libmy_ops.so --json baseline.json
gradcheck check --plugin build/libmy_ops.so --baseline baseline.json --html report.html
gradcheck check --plugin build/libmy_ops.so --baseline last.json --json last.json --junit report.xml --html report.html
gradcheck check --plugin build/libmy_ops.so --baseline last.json --json last.json --accept

cp baseline.json last-night.json
gradcheck check --plugin build/libmy_ops.so --property Linearity --baseline last-night.json \
  --json tonight.json --junit tonight.xml --html tonight.html
for shard in 1 2; do
  gradcheck check --device cpu --shard $shard/2 --json shard-$shard.json >/dev/null
done
gradcheck check --device cpu --json merged.json >/dev/null
gradcheck merge shard-*.json --baseline merged.json --json merged.json --html report.html

# With a fault planted, these must fail.
sed -i 's/std::exp(-x/std::exp(x/' my_ops.cpp && cmake --build build
fails() {
  local status=0
  "$@" || status=$?
  ((status == 1))
}
fails gradcheck fuzz --plugin build/libmy_ops.so --cases 100 --out failures
fails gradcheck replay failures --plugin build/libmy_ops.so
fails gradcheck check --plugin build/libmy_ops.so --baseline last.json --json last.json
fails gradcheck check --plugin build/libmy_ops.so --baseline last.json --json last.json
