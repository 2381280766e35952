"""What an audit found, whatever the framework."""

import fnmatch
import sys
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from types import FrameType
from typing import Any

from gradcheck import _progress, _result
from gradcheck._options import ConfigLike, Options, names_of
from gradcheck._result import CheckFailed, Result
from gradcheck._subject import SOURCE

FAILURES = "gradcheck-failures"
MEMORY_LIMIT = 4 << 30
MOST_VARIANTS = 3
"""Calls that differ only in the numbers among their arguments, such as a layer's index."""
NOTHING_CHECKED = "no custom op with a gradient ran, so nothing was checked"
_TIME_LIMIT = 600.0
_LIBRARIES = ("gradcheck", "torch", "jax", "contextlib", "functools")


@dataclass(frozen=True)
class Settings:
    options: Options
    skip: tuple[str, ...]
    builtin: bool
    memory_limit: float
    out: Path | None

    @staticmethod
    def parse(
        seed: int = 0,
        config: ConfigLike = None,
        skip: Iterable[str] = (),
        builtin: bool = False,
        memory_limit: float = MEMORY_LIMIT,
        out: Path | str | None = FAILURES,
    ) -> "Settings":
        options = Options.parse(None, 1, "rev", seed, None, None, None, config)
        if options.config.time_limit is None:
            options = replace(options, config=replace(options.config, time_limit=_TIME_LIMIT))
        folder = None if out is None else Path(out).absolute()
        return Settings(options, names_of(skip), builtin, memory_limit, folder)

    def skips(self, op: str) -> bool:
        return any(fnmatch.fnmatchcase(op, pattern) for pattern in self.skip)


@dataclass(kw_only=True)
class Site:
    """An op, at one set of shapes, dtypes and settings."""

    op: str
    source: str | None = None
    """The file and line of its backward."""
    call_site: str | None = None
    module_path: str | None = None
    """That of the module whose forward made the first call, such as "blocks.0.norm"."""
    calls: int = 0
    dtype: str = "f32"
    device: str = "cpu"
    shapes: tuple[tuple[int, ...], ...] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class OpResult(Result):
    """The Result for one op and shape. The other fields are those of Site."""

    op: str
    source: str | None
    call_site: str | None
    module_path: str | None
    calls: int
    dtype: str
    device: str
    shapes: tuple[tuple[int, ...], ...]
    test_file: Path | None = None
    """For a failure: a test that fails until the op is mended."""

    @staticmethod
    def of(site: Site, result: Result) -> "OpResult":
        if site.source:
            result = _result.without_remarks(result, f"{SOURCE} {site.op} ")
        own = {field.name: getattr(result, field.name) for field in fields(Result)}
        return OpResult(**own, **vars(site))

    def __str__(self) -> str:
        left_out = ("  passed: ", "  replay: ")
        lines = [line for line in super().__str__().splitlines() if not line.startswith(left_out)]
        lines[1:1] = (_result.printable(f"  {line}") for line in self._places())
        return "\n".join(lines)

    def _places(self) -> Iterator[str]:
        if self.source:
            yield f"its backward is at {self.source}"
        if self.call_site:
            times = "once" if self.calls == 1 else f"{self.calls} times, first"
            inside = f", in {self.module_path}" if self.module_path else ""
            yield f"called {times} at {self.call_site}{inside}"
        if self.test_file:
            yield f"a test that fails until it is mended: {self.test_file}"

    def _line(self) -> str:
        """For a table."""
        notes = [f"  note: {each}" for each in self._remarks if each not in self._headline()]
        return _result.printable("\n".join([self._headline(), *notes]))

    def _headline(self) -> str:
        return self._report.partition("\n")[0]


class Audit:
    """True only if some op was checked, and all passed. `str()` gives the report."""

    results: tuple[OpResult, ...] = ()
    """One for each op and shape, the gravest first. One that could not be checked is
    inconclusive."""
    _in_order: Sequence[OpResult] = ()
    """Of the ops' first calls."""

    @property
    def verdict(self) -> str:
        """That of the gravest result, or "inconclusive" if nothing was checked."""
        first = self.results[0].verdict if self.results else "skipped"
        return "inconclusive" if first == "skipped" else first

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    def require_pass(self) -> None:
        """Raises CheckFailed, with the report, unless the verdict is `pass`."""
        __tracebackhide__ = True
        if not self.passed:
            raise CheckFailed(str(self))

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"<audit: {self._summary()}>"

    def __str__(self) -> str:
        found = [str(each) for each in self.results if each.verdict not in ("pass", "skipped")]
        rest = [each._line() for each in self.results if each.verdict in ("pass", "skipped")]
        return "\n\n".join(filter(None, [self._summary(), *found, "\n".join(rest)]))

    def _summary(self) -> str:
        counts = Counter(each.verdict for each in self.results)
        if not counts.keys() - {"skipped"}:
            return f"inconclusive: {NOTHING_CHECKED}"
        ops = dict.fromkeys(each.op for each in self.results if each.verdict == self.verdict)
        totals = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
        return _result.printable(f"{self.verdict}: {', '.join(ops)} ({totals})")

    def _check(self, jobs: Sequence[Callable[[], OpResult]]) -> None:
        results = []
        with _progress.timed("audit", None) as clock:
            for k, check in enumerate(jobs):
                clock.stage = f"op {k + 1} of {len(jobs)}, "
                results.append(check())
        self._in_order, self.results = results, tuple(_result.gravest_first(results))


def not_checked(site: Site, why: str, verdict: str = "inconclusive") -> OpResult:
    shapes = _text_of(site.shapes)
    case = f"{site.op} {site.dtype} {site.device} {shapes}" if shapes else site.op
    remark = f"not checked: {textwrap.shorten(why, 300)}"
    report = f"{verdict:7} {case}: {remark}"
    return OpResult.of(site, Result(verdict=verdict, _report=report, _remarks=(remark,)))


def at_both_upstreams(own: Result, check_recorded: Callable[[], Result] | None) -> Result:
    """`own` is the check at drawn upstream gradients. A step's own can only add a fault."""
    if check_recorded is None or own.verdict in ("fail", "error"):
        return own
    recorded = check_recorded()
    if recorded.verdict in ("fail", "error"):
        return _result.with_remark(recorded, "this shows at the step's own upstream gradient")
    cost = own.evaluations + recorded.evaluations, own.seconds + recorded.seconds
    own = replace(own, evaluations=cost[0], seconds=cost[1])
    if recorded.passed or not own.passed:
        return own
    return _result.with_remark(own, "the step's own upstream gradient left it undecided")


def entries_of(results: Iterable[OpResult], seed: int, suffix: str) -> list[dict[str, Any]]:
    """For a JSON report. Each id ends with `suffix`, and does not depend on the verdicts."""
    entries: list[dict[str, Any]] = []
    seen: Counter[str] = Counter()
    for result in results:
        case = {name: getattr(result, name) for name in ("op", "dtype", "device", "shapes")}
        name = f"{result.op}/{result.dtype}/{result.device}/{_text_of(result.shapes)}"
        seen[name] += 1
        name += f"/variant:{seen[name]}" * (seen[name] > 1)
        entry: dict[str, Any] = {"verdict": result.verdict, "properties": []}
        entry["message"] = "; ".join(result._remarks) or result._headline()
        if result._entries:
            entry = _result.as_entry(result)
        entry["message"] = "; ".join(filter(None, [*result._places(), entry["message"]]))
        entry["replay"] = ""
        entries.append({**entry, **case, "seed": seed, "id": f"{name}/seed:{seed}{suffix}"})
    return entries


def frames() -> Iterator[FrameType]:
    """From the caller outwards."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def call_site() -> str | None:
    """The innermost line that is not of a framework."""
    for frame in frames():
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES:
            return f"{frame.f_code.co_filename}:{frame.f_lineno}"
    return None


def _text_of(shapes: Iterable[Sequence[int]]) -> str:
    return ",".join("x".join(map(str, shape)) or "scalar" for shape in shapes)
