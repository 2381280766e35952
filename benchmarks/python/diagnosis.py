"""Scores what reports say of ordinary bugs in PyTorch functions."""

import argparse
import re
from collections import Counter
from collections.abc import Iterator

import torch

import diagnosed_kernels
import further_kernels
import gradcheck
import gradcheck.torch
import held_out_kernels
from diagnosed_kernels import Bug

SETS = {
    "known": diagnosed_kernels.bugs,
    "further": further_kernels.bugs,
    "held-out": held_out_kernels.bugs,
}


def diagnosis_of(result: gradcheck.Result) -> str:
    """The one that the report leads with."""
    return next((f"{f.pattern}: {f.diagnosis}" for f in result.faults if f.pattern), "")


def grade(bug: Bug, result: gradcheck.Result) -> str:
    if result.verdict != "fail":
        return "not caught"
    said = diagnosis_of(result)
    if said and re.search(bug.right, said):
        return "right"
    return "no help" if not said or (bug.harmless and re.search(bug.harmless, said)) else "wrong"


def runs_of(bug: Bug, seed: int) -> Iterator[tuple[torch.dtype, gradcheck.Result]]:
    for dtype in bug.dtypes:
        yield dtype, gradcheck.torch.check(bug.function(), bug.inputs(dtype, seed), seed=seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("names", nargs="*", help="parts of the bugs' names; by default all")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("-v", "--verbose", action="store_true", help="print the right ones too")
    options = parser.parse_args()
    grades: Counter[str] = Counter()
    for bug in SETS[options.set]():
        if options.names and not any(part in bug.name for part in options.names):
            continue
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            for dtype, result in runs_of(bug, seed):
                grades[outcome := grade(bug, result)] += 1
                if options.verbose or outcome != "right":
                    said = diagnosis_of(result) or result.verdict
                    print(f"{outcome}: {bug.name}, {dtype}, seed {seed}\n  {said}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in grades.most_common()))


if __name__ == "__main__":
    main()
