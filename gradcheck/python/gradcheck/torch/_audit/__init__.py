"""gradcheck.torch.audit. Start at recorder.py for the step, and at checking.py for what follows."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from gradcheck._audit import FAILURES, MEMORY_LIMIT, Audit, Settings
from gradcheck._options import ConfigLike
from gradcheck._result import Result
from gradcheck.torch._audit import checking
from gradcheck.torch._audit.call import Call
from gradcheck.torch._audit.recorder import Recorder
from gradcheck.torch._audit.target import of_callable


class TorchAudit(Audit):
    """Records inside a `with` block, and checks at its end, unless the block raises."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def __enter__(self) -> "TorchAudit":
        self._recorder = Recorder(self._settings).__enter__()
        return self

    def __exit__(self, kind: Any, *exception: Any) -> None:
        recorder = self._recorder
        del self._recorder
        recorder.__exit__(kind, *exception)
        if kind is None:
            self._check(checking.jobs_of(recorder))


def audit(
    step: Callable[[], object] | None = None,
    *,
    seed: int = 0,
    config: ConfigLike = None,
    skip: Iterable[str] = (),
    builtin: bool = False,
    memory_limit: float = MEMORY_LIMIT,
    out: Path | str | None = FAILURES,
) -> TorchAudit:
    """Calls `step()` once, and then checks each custom op that it ran. With no step, it gives a
    context manager that does so for its block.

    Args:
        seed: As in check().
        config: As in check(). By default, each check of an op has 10 minutes.
        skip: Names of ops to leave out, or patterns such as "Fake*".
        builtin: Whether to check PyTorch's own functions too.
        memory_limit: The bytes of arguments and upstream gradients to keep, on the host.
        out: The folder for each failure's tensors and test, or None.
    """
    found = TorchAudit(Settings.parse(seed, config, skip, builtin, memory_limit, out))
    if step is not None:
        if not callable(step):
            raise TypeError(f"expected a function that runs one step, got {step!r}")
        with found:
            step()
    return found


def replay(op: Callable[..., Any], path: Path | str) -> Result:
    """Checks `op` at a call that an audit saved. The file is a pickle, so it must be trusted."""
    call, settings = Call.load(path)
    return checking.check_call(of_callable(op), call, Settings.parse(**settings).options)
