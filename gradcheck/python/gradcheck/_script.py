"""The Python side of `gradcheck audit`: runs a script's first steps under a recorder."""

import json
import os
import sys
import traceback
from datetime import timedelta
from pathlib import Path

from gradcheck import _audit, _launches
from gradcheck._audit import Audit, Settings


class _Enough(BaseException):
    """Ends the script, through its own `finally` blocks."""


def audit(
    command: list[str],
    steps: int,
    seed: int,
    time_limit: float | None,
    memory_limit: float | None,
    skip: list[str],
    builtin: bool,
    out: str,
    id_suffix: str,
) -> tuple[list[str], str, bool]:
    """Gives the entries of a JSON report, the text, and whether the script failed."""
    _launches.repair_if_in_use()
    from gradcheck.torch._audit import checking, recorder

    memory_limit = memory_limit or _audit.MEMORY_LIMIT
    settings = Settings.parse(seed, {"time_limit": time_limit}, skip, builtin, memory_limit, out)
    done = 0

    def after_step() -> None:
        nonlocal done
        if (done := done + 1) >= steps:
            raise _Enough

    folder, found = Path.cwd(), Audit()
    try:
        with recorder.Recorder(settings, after_step) as recorded:
            has_failed = _run(command)
        found._check(checking.jobs_of(recorded))
    finally:
        os.chdir(folder)
        sys.stdout.flush()
    entries = _audit.entries_of(found._in_order, seed, id_suffix)
    return list(map(json.dumps, entries)), f"{found}\n", has_failed


def wait_for_other_ranks() -> None:
    """Once one rank ends with a failure, torchrun ends the others, before their reports."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return
    from torch.distributed.rendezvous import rendezvous

    store, rank, count = next(rendezvous("env://"))
    store.set(f"gradcheck/{rank}", "done")
    store.wait([f"gradcheck/{each}" for each in range(count)], timedelta(days=1))


def _run(command: list[str]) -> bool:
    """Tells whether it failed."""
    sys.argv = command
    sys.path[0] = str(Path(command[0]).resolve().parent)
    try:
        # Unlike runpy, this leaves the script's globals in place for its ops.
        script = str(Path(command[0]).absolute())
        module = sys.modules["__main__"] = type(sys)("__main__")
        module.__file__ = script
        exec(compile(Path(script).read_bytes(), script, "exec"), vars(module))
    except _Enough:
        pass
    except SystemExit as end:
        if end.code:
            print(f"gradcheck: the script exited with {end.code!r}", file=sys.stderr)
        return bool(end.code)
    except (Exception, KeyboardInterrupt):
        traceback.print_exc()
        return True
    return False
