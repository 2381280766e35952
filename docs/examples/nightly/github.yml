# .github/workflows/gradients.yml: four shards each night, merged and compared with a baseline that is
# kept in the repository. Start or renew that with the same check, no --shard, and
# `--baseline ci/gradients.json --accept`.
name: gradients
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

jobs:
  shard:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v7
      # Your own script: it puts gradcheck on the PATH, and builds the plug-in.
      - run: ci/set-up.sh
      # The merge job judges the cases, so only bad usage fails a shard.
      - run: >
          gradcheck check --plugin build/libmy_ops.so --property all
          --shard ${{ matrix.shard }}/4 --run-id ${{ github.run_id }}
          --json shard-${{ matrix.shard }}.json || test $? -ne 2
      - uses: actions/upload-artifact@v7
        with:
          name: shard-${{ matrix.shard }}
          path: shard-${{ matrix.shard }}.json

  merge:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - run: ci/set-up.sh
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          merge-multiple: true
      - run: >
          gradcheck merge shard-*.json --baseline ci/gradients.json
          --json report.json --junit report.xml --html report.html
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: report
          path: report.*
