"""Audits a step of a two-layer bf16 transformer: as it is, and with each of its planted faults."""

import argparse
import time
from collections.abc import Callable

import audited_model
import gradcheck
from audited_model import FAULTS, Size, Transformer


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", metavar="OP", help=f"default: {', '.join(FAULTS)}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-v", "--verbose", action="store_true", help="print whole reports")
    given = parser.parse_args()
    model = Transformer(Size(), given.seed)
    plain = min(seconds_of(model.step) for _ in range(5))
    print(f"A plain step takes {plain:.3f} s. The target for an audit is 100 times that.")
    faults = [(op, fault) for op in given.ops or FAULTS for fault in FAULTS.get(op, ())]
    pinned = 0
    for op, fault in [(None, "no fault"), *faults]:
        audited_model.planted = {fault}
        start = time.perf_counter()
        found = gradcheck.torch.audit(model.step, seed=given.seed, out=None)
        ratio = (time.perf_counter() - start) / plain
        others = [f"{x.op} {x.verdict}" for x in found.results if not x.passed]
        pinned += others == [f"{op} fail"]
        print(
            f"{op or '':14}{fault:52}{ratio:5.0f} steps  {', '.join(others) or 'pass'}", flush=True
        )
        if given.verbose:
            print(found)
    print(f"{pinned} of {len(faults)} faults are pinned on their op alone.")


if __name__ == "__main__":
    main()
