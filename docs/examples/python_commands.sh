#!/usr/bin/env bash
# The manual's commands for Python, in the current folder.
set -euo pipefail
gradcheck() { "${PYTHON:-python3}" -m gradcheck "$@"; }
fails() {
  local status=0
  "$@" || status=$?
  ((status == 1))
}

cp "$(dirname "$0")"/{train,ops}.py .
gradcheck --version
gradcheck audit --steps 2 --json audit.json train.py --lr 3e-4

fails gradcheck fuzz --plugin ops.py --cases 200 --out failures
fails gradcheck replay failures --plugin ops.py
sed -i 's|2 \* y / x|2 * x|' ops.py
gradcheck replay failures --plugin ops.py
