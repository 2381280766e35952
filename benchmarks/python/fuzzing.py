"""What `gradcheck fuzz` finds, how soon, and whether it blames right kernels."""

import argparse
import json
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

BUILD = Path(__file__).parents[2] / "build"
COMMAND = str(BUILD / "bin" / "gradcheck")
FAULTY = ["--plugin", str(BUILD / "lib" / "libtriggered_faulty_ops.so")]
RIGHT = ["--plugin", str(BUILD / "lib" / "libtriggered_right_ops.so")]
SHIPPING = ["--plugin", str(BUILD / "lib" / "libshipping_ops.so")]


def output_of(*arguments: str) -> str:
    return subprocess.run([COMMAND, *arguments], stdout=subprocess.PIPE, text=True).stdout


def cases_in(report: Path) -> list[dict[str, Any]]:
    cases: list[dict[str, Any]] = json.loads(report.read_text())["cases"]
    return cases


def is_the_planted_fault(file: str) -> bool:
    """The right twin does not fail the saved case."""
    return subprocess.run(
        [COMMAND, "replay", file, *RIGHT], stdout=subprocess.DEVNULL
    ).returncode in (0, 3)


def first_failure(op: str, seed: int, folder: Path) -> tuple[int, float, str] | None:
    """The cases and seconds until the fault is found and shrunk, and its shapes and attributes."""
    flags = ["--property", "RelativeAccuracy"] if op.startswith("tail_") else []
    flags += ["--magnitude", "1e38"] if op.endswith(("_overflows", "cheaper_formula")) else []
    flags += [
        "--time",
        "60s",
        "--seed",
        str(seed),
        "--out",
        str(folder),
        "--json",
        str(folder / "r.json"),
    ]
    start = time.monotonic()
    with subprocess.Popen(
        [COMMAND, "fuzz", op, *FAULTY, *flags], stdout=subprocess.PIPE, text=True
    ) as run:
        for line in run.stdout or ():
            seconds = time.monotonic() - start
            if line.startswith("found") and is_the_planted_fault(line.split()[1]):
                run.send_signal(signal.SIGINT)
                run.communicate()
                output_of("replay", line.split()[1], *FAULTY, "--json", str(folder / "r.json"))
                (case,) = cases_in(folder / "r.json")
                return int(line.split()[-1]), seconds, " ".join(case["id"].split("/")[3:-2])
    return None


def faults(ops: list[str], seeds: int, folder: Path) -> None:
    print(f"The worst of {seeds} seeds, and the cases that they are shrunk to:")
    print(f"{'fault':24}{'found':>6}{'cases':>8}{'seconds':>9}")
    for op in ops or output_of("list", "--names", *FAULTY).split():
        runs = [run for seed in range(seeds) if (run := first_failure(op, seed, folder))]
        cases, seconds = (max((run[k] for run in runs), default=0) for k in (0, 1))
        shrunk = "; ".join(dict.fromkeys(run[2] for run in runs))
        print(f"{op:24}{len(runs):>6}{cases:>8}{seconds:>9.2f}  {shrunk}", flush=True)


def right_kernels(title: str, flags: list[str], folder: Path) -> None:
    start = time.monotonic()
    output_of("fuzz", *flags, "--out", str(folder), "--json", str(folder / "r.json"))
    seconds = time.monotonic() - start
    results = cases_in(folder / "r.json")
    cases, passed, failed = (
        sum(each["fuzz"][key] for each in results if not each["shapes"])
        for key in ("cases", "passed", "failed")
    )
    print(
        f"{title}: {cases} cases, {failed} fail, "
        f"{cases - passed - failed} undecided, {cases / seconds:.0f} a second"
    )
    for each in results:
        if each["shapes"]:
            print(f"  {each['fuzz']['cases']} like {each['fuzz']['code']}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["faults", "twins", "shipping", "catalogue", "rate"])
    parser.add_argument("ops", nargs="*", help="default: all")
    parser.add_argument("--seeds", type=int, default=5, help="for faults; default: 5")
    parser.add_argument("--seed", default="0", help="for the other parts; default: 0")
    given = parser.parse_args()
    flags = {
        "twins": [*RIGHT, "--cases", "20000"],
        "shipping": [*SHIPPING, "--cases", "20000"],
        "catalogue": ["--cases", "100000"],
        "rate": ["--cases", "30000", "--max-elements", "512"],
    }
    with tempfile.TemporaryDirectory() as folder:
        if given.part == "faults":
            faults(given.ops, given.seeds, Path(folder))
        else:
            right_kernels(
                given.part, [*given.ops, *flags[given.part], "--seed", given.seed], Path(folder)
            )


if __name__ == "__main__":
    main()
