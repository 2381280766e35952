"""What a check found."""

import html
import json
import os
import re
import textwrap
import traceback
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from gradcheck import _core

_Result = TypeVar("_Result", bound="Result")
# The verdict on a whole is the last of those on its parts.
_PRECEDENCE = ("skipped", "pass", "inconclusive", "error", "fail")


def printable(text: str) -> str:
    """As the engine's own text is: a name or a message cannot steer a terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: f"\\x{ord(match[0]):02x}", text)


class CheckFailed(AssertionError):
    """A verdict other than `pass`. Its message is the report."""


@dataclass(frozen=True, kw_only=True)
class WrongElement:
    coordinates: tuple[int, ...]
    actual: float
    expected: float
    budget_used: float
    input: float | None = None
    """In a gradient: the input's own value at this element."""


@dataclass(frozen=True, kw_only=True)
class Fault:
    tensor: str
    """The name of the input whose gradient is wrong, or of the output."""
    quantity: str
    description: str
    pattern: str | None
    diagnosis: str | None
    count: int
    worst: tuple[WrongElement, ...]


@dataclass(frozen=True, kw_only=True)
class PropertyResult:
    name: str
    verdict: str
    message: str
    resolution: float | None
    faults: tuple[Fault, ...]
    reason: str = ""
    """Why the engine could not decide, or where a fault showed, such as "ill_conditioned"."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """True only if it passed. `str()` gives the report."""

    verdict: str
    """One of "pass", "fail", "inconclusive", "skipped" and "error"."""
    _report: str
    resolution: float | None = None
    """The smallest error in one element, relative to a typical one, that would have been caught."""
    coarse_resolution: float | None = None
    """For quantised operands: the same at the given inputs. `resolution` is that at exact ones."""
    evaluations: int = 0
    seconds: float = 0.0
    properties: tuple[PropertyResult, ...] = ()
    exception: Exception | None = None
    """What the function raised, with its traceback, if that made the verdict `error`."""
    _entries: tuple[dict[str, Any], ...] = field(default=(), compare=False)
    """The engine's JSON for each of its runs, the gravest first."""
    _remarks: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def faults(self) -> tuple[Fault, ...]:
        return tuple(fault for each in self.properties for fault in each.faults)

    def require_pass(self) -> None:
        """Raises CheckFailed, with the report, unless the verdict is `pass`."""
        __tracebackhide__ = True
        if not self.passed:
            raise CheckFailed(printable(self._report)) from self.exception

    def write_html(self, path: str | os.PathLike[str]) -> None:
        """Writes the page that `gradcheck check --html` does."""
        _core.write_text(os.fsencode(path), self._page())

    def _page(self) -> str:
        return _core.page_of(json.dumps(as_entry(self)))

    def _repr_html_(self) -> str:
        """For a notebook. The frame keeps the page's styles and its script to itself."""
        if not self.faults:
            return f"<pre>{html.escape(str(self))}</pre>"
        return (
            f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(self._page())}" '
            'style="width: 100%; height: 640px; border: 0"></iframe>'
        )

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        if self.exception is None:
            return printable(self._report)
        trace = "".join(traceback.format_exception(self.exception)).rstrip()
        return printable(f"{self._report}\n{textwrap.indent(trace, '  ')}")

    def __repr__(self) -> str:
        """The summary and the first finding, since pytest cuts a longer one."""
        findings = [
            f"{f.quantity} of {f.tensor}: {f.diagnosis or f.description}" for f in self.faults
        ]
        findings += [
            each.message for each in self.properties if each.verdict == self.verdict != "pass"
        ]
        words = "; ".join([self._report.splitlines()[0], *findings[:1]]).split()
        return printable(f"<{' '.join(words)}>")


def from_report(report: str, text: str, exception: Exception | None) -> Result:
    """From the JSON and the text of one case."""

    def fault(fields: dict[str, Any]) -> Fault:
        worst = tuple(
            WrongElement(
                coordinates=tuple(e["coordinates"]),
                actual=float(e["actual"]),
                expected=float(e["expected"]),
                budget_used=float(e["budget_used"]),
                input=float(e["input"]) if "input" in e else None,
            )
            for e in fields["worst"]
        )
        return Fault(
            **{name: fields[name] for name in fields.keys() - {"map", "scatter", "worst"}},
            worst=worst,
        )

    (case,) = json.loads(report)["cases"]
    properties = tuple(
        PropertyResult(**{**each, "faults": tuple(map(fault, each["faults"]))})
        for each in case["properties"]
    )
    resolution, coarse = (
        None if case[name] is None else float(case[name])
        for name in ("resolution", "coarse_resolution")
    )
    return Result(
        verdict=case["verdict"],
        _report=text,
        resolution=resolution,
        coarse_resolution=coarse,
        evaluations=case["evaluations"],
        seconds=case["seconds"],
        properties=properties,
        exception=exception,
        _entries=(case,),
    )


def from_exception(name: str, exception: Exception) -> Result:
    return Result(
        verdict="error",
        _report=f"error   {name} threw: {type(exception).__name__}: {exception}",
        exception=exception,
    )


def with_remark(result: _Result, remark: str) -> _Result:
    return replace(
        result, _report=f"{result._report}\n  note: {remark}", _remarks=(*result._remarks, remark)
    )


def without_remarks(result: Result, start: str) -> Result:
    report = re.sub(f"\n  note: {re.escape(start)}.*", "", result._report)
    remarks = tuple(each for each in result._remarks if not each.startswith(start))
    return replace(result, _report=report, _remarks=remarks)


def without_exception(result: _Result) -> _Result:
    """Its traceback stays in the report."""
    return replace(result, _report=Result.__str__(result), exception=None)


def gravest_first(results: Iterable[_Result]) -> list[_Result]:
    return sorted(results, key=lambda result: -_PRECEDENCE.index(result.verdict))


def as_inconclusive(result: Result, why: str) -> Result:
    return replace(
        result,
        verdict="inconclusive",
        _report=f"inconclusive: {why}\n{result._report}",
        resolution=None,
        _remarks=(why, *result._remarks),
    )


def in_place_of(result: Result, why: str) -> Result:
    """Inconclusive, and with none of the findings, which mean nothing."""
    entries = tuple({**each, "message": "", "properties": []} for each in result._entries)
    return Result(
        verdict="inconclusive",
        _report=f"inconclusive: {why}",
        evaluations=result.evaluations,
        seconds=result.seconds,
        _entries=entries,
        _remarks=(why,),
    )


def combined(results: Sequence[Result]) -> Result:
    """One result for several checks of a function. The report starts with the worst."""
    ranked = gravest_first(results)
    resolutions = [result.resolution for result in results if result.resolution is not None]
    return replace(
        ranked[0],
        _report="\n".join(result._report for result in ranked),
        resolution=max(resolutions, default=None) if ranked[0].passed else ranked[0].resolution,
        evaluations=sum(result.evaluations for result in results),
        seconds=sum(result.seconds for result in results),
        properties=tuple(each for result in results for each in result.properties),
        _remarks=tuple(dict.fromkeys(remark for result in ranked for remark in result._remarks)),
        _entries=tuple(entry for result in ranked for entry in result._entries),
    )


def after(earlier: Sequence[Result], last: Result) -> Result:
    """`last`, with the cost and the resolution of the checks that passed before it."""
    whole = combined([last, *earlier])
    return replace(
        last, resolution=whole.resolution, evaluations=whole.evaluations, seconds=whole.seconds
    )


def as_entry(result: Result) -> dict[str, Any]:
    """For a JSON report. Raises what the function raised, if the engine never ran."""
    if not result._entries:
        raise result.exception or RuntimeError(result._report)
    first = result._entries[0]
    return {
        **first,
        "verdict": result.verdict,
        "message": "; ".join(filter(None, [first["message"], *result._remarks])),
        "resolution": result.resolution if result.passed else None,
        "evaluations": result.evaluations,
        "seconds": result.seconds,
        "properties": [each for entry in result._entries for each in entry["properties"]],
    }
