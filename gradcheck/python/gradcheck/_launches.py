"""What a check and the launches of Triton kernels tell each other. It needs no Triton.

The state is the process's, since a backward pass may run on another thread.
"""

import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from gradcheck import _result
from gradcheck._result import Result


class StrayAccess(IndexError):
    """A load or a store outside a launch's tensors, where no check is running."""


class DoesNotCompile(AssertionError):
    """The interpreter met what the compiler would have refused."""


@dataclass
class Launches:
    """Those of one check."""

    is_as_shipped: bool = False
    """They compute in the types that they name, even if they are given an f64 tensor."""
    stray_accesses: dict[str, None] = field(default_factory=dict)
    unrepaired_dtypes: set[str] = field(default_factory=set)
    """Of the tensors that Triton's own interpreter was given."""

    def take_stray_accesses(self) -> list[str]:
        found, self.stray_accesses = self.stray_accesses, {}
        return list(found)


_watching: list[Launches] = []
_is_repaired = False


def note_repair() -> None:
    global _is_repaired
    _is_repaired = True


def repair_if_in_use() -> None:
    if os.environ.get("TRITON_INTERPRET") == "1" and importlib.util.find_spec("triton"):
        importlib.import_module("gradcheck.triton").use_interpreter()


def is_interpreted() -> bool:
    return _is_repaired


def is_as_shipped() -> bool:
    return bool(_watching) and _watching[-1].is_as_shipped


def report_stray_access(sentence: str) -> None:
    if not _watching:
        raise StrayAccess(sentence)
    _watching[-1].stray_accesses[sentence] = None


@contextmanager
def watched() -> Iterator[Launches]:
    launches = Launches()
    executor: Any = getattr(sys.modules.get("triton.runtime.interpreter"), "GridExecutor", None)
    launch = executor and executor.__call__

    def noting(self: Any, *args: Any, **kwargs: Any) -> Any:
        tensors = [x for x in (*args, *kwargs.values()) if hasattr(x, "data_ptr")]
        launches.unrepaired_dtypes.update(str(x.dtype) for x in tensors)
        return launch(self, *args, **kwargs)

    _watching.append(launches)
    if executor:
        executor.__call__ = noting
    try:
        yield launches
    finally:
        _watching.pop()
        if executor:
            executor.__call__ = launch


def with_interpreter_in_mind(result: Result, launches: Launches) -> Result:
    """Triton's own interpreter does arithmetic on the bits of bf16 values, and truncates casts."""
    advice = "call gradcheck.triton.use_interpreter() before any kernel is defined"
    if "0 active drivers" in str(result.exception):
        return _result.with_remark(result, f"Triton has found no GPU; {advice}")
    if result.passed or not launches.unrepaired_dtypes:
        return result
    if "torch.bfloat16" not in launches.unrepaired_dtypes:
        return _result.with_remark(result, f"Triton's own interpreter may be the cause; {advice}")
    return _result.in_place_of(result, f"Triton's own interpreter is wrong in bf16; {advice}")
