#!/usr/bin/env bash
# Compares files of two implementations. Needs NumPy and safetensors, and an empty folder.
set -euo pipefail

python - <<'EOF'
import numpy as np
from safetensors.numpy import save_file

x = np.linspace(-1, 1, 12).reshape(3, 4)
np.save("ours.npy", x)
x.astype("f4").tofile("theirs.bin")
save_file({"x": (x * 1.001).astype("f4")}, "ours.safetensors")
save_file({"x": x.astype("f4")}, "theirs.safetensors")
EOF

gradcheck diff ours.npy theirs.bin --threshold 1e-3
gradcheck diff ours.safetensors theirs.safetensors --rtol 1e-2 --atol 1e-4 --equal-nan
gradcheck diff ours.npy theirs.safetensors --tensor x

gradcheck manifest write theirs.safetensors -o manifest.json
gradcheck manifest check ours.safetensors manifest.json --allow-extra '*.inv_freq'
