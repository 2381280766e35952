#!/usr/bin/env bash
# The command of docs/audit.md, in the current folder.
set -euo pipefail
gradcheck() { "${PYTHON:-python3}" -m gradcheck "$@"; }

cp "$(dirname "$0")/train.py" .
gradcheck audit --steps 2 --json audit.json train.py --lr 3e-4
