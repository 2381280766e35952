"""Checks Liger's and flash-linear-attention's Triton kernels, and bugs of their past releases."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

PACKAGES = Path(__file__).parents[2] / "build-python" / "kernels"
CURRENT = {"liger": "liger-kernel==0.8.7", "fla": "fla-core==0.6.2"}
BUGS = [
    ("liger", "liger-kernel==0.5.8", "cross_entropy"),
    ("liger", "liger-kernel==0.8.1", "fused_linear_cross_entropy"),
    # The latest Triton does not import that release.
    ("fla", "fla-core==0.5.0 triton==3.6.0", "causal_conv1d"),
]


def installed(release: str) -> Path:
    """Each in a folder of its own, without PyPI's PyTorch, which they ask for."""
    folder = PACKAGES / release.split()[0]
    if not folder.exists():
        command = ["pip", "install", "--quiet", "--no-deps", "--target", str(folder)]
        subprocess.run([sys.executable, "-m", *command, *release.split(), "einops"], check=True)
    return folder


def run(
    release: str, table: str, ops: list[str], given: argparse.Namespace
) -> list[dict[str, Any]]:
    """In a process of its own, since it can import one release only."""
    path = os.pathsep.join([str(installed(release)), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, __file__, *ops, "--table", table, "--seed", str(given.seed)]
    command += ["--device", given.device, "--dtype", *given.dtype]
    environment = {**os.environ, "PYTHONPATH": path}
    rows = []
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as child:
        for row in map(json.loads, child.stdout or ()):
            print(
                f"{release.split()[0]:21}{row['op']:28}{row['dtype']:6}{row['verdict']:14}"
                f"{row['seconds']:6.1f} s{row['evaluations']:6} evaluations",
                flush=True,
            )
            if given.verbose:
                print(row["report"])
            rows.append(row)
    if child.returncode:
        sys.exit(f"{release}: the checks ended with status {child.returncode}")
    return rows


def check_table(given: argparse.Namespace) -> None:
    """Prints a line of JSON for each case."""
    import gradcheck

    if given.device == "cpu":
        gradcheck.triton.use_interpreter()
    import torch

    import kernel_cases

    warnings.simplefilter("ignore")
    for dtype in given.dtype:
        torch_dtype = {"f32": torch.float32, "bf16": torch.bfloat16}[dtype]
        draw = kernel_cases.Draw(torch_dtype, given.device, given.seed)
        for op, check in getattr(kernel_cases, given.table)(draw).items():
            if not given.ops or op in given.ops:
                start = time.perf_counter()
                result = check(seed=given.seed)
                row = {"op": op, "dtype": dtype, "seconds": time.perf_counter() - start}
                row |= {"verdict": result.verdict, "evaluations": result.evaluations}
                print(json.dumps({**row, "report": str(result)}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", metavar="OP", help="default: every op")
    parser.add_argument("--dtype", nargs="+", choices=["f32", "bf16"], default=["f32", "bf16"])
    parser.add_argument("--part", nargs="+", choices=[*CURRENT, "bugs"], default=[*CURRENT, "bugs"])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-v", "--verbose", action="store_true", help="print whole reports")
    parser.add_argument("--table", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.table:
        return check_table(given)

    libraries = [each for each in CURRENT if each in given.part]
    rows = [row for each in libraries for row in run(CURRENT[each], each, given.ops, given)]
    if rows:
        counts = Counter(row["verdict"] for row in rows)
        median = statistics.median(row["seconds"] for row in rows)
        print(f"\n{', '.join(f'{n} {v}' for v, n in counts.items())}; median {median:.1f} s\n")
    for library, release, op in BUGS if "bugs" in given.part else ():
        for each in (release, CURRENT[library]) if op in (given.ops or [op]) else ():
            run(each, f"{library}_bugs", [op], given)


if __name__ == "__main__":
    main()
