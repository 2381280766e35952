"""`pytest --gradcheck`: audits the PyTorch ops that each test runs."""

import fcntl
import hashlib
import pickle
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Generator, Hashable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from gradcheck import _audit, _launches, _result
from gradcheck._audit import Audit, OpResult, Settings

MARKER = "no_gradcheck"
_ROWS = pytest.StashKey[list[dict[str, Any]]]()
_FOLDER = "gradcheck_folder"


class AuditPlugin:
    def __init__(self, config: pytest.Config) -> None:
        _launches.repair_if_in_use()
        self._settings = Settings.parse(
            config={"time_limit": config.getoption("gradcheck_timeout")},
            skip=config.getoption("gradcheck_skip"),
        )
        self._known: dict[Hashable, OpResult] = {}
        self._rows: dict[str, dict[str, Any]] = {}
        self._is_worker = hasattr(config, "workerinput")
        # Where xdist's workers leave their results for each other.
        self._shared: str | None = getattr(config, "workerinput", {}).get(_FOLDER)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if self._shared is None:
            self._shared = tempfile.mkdtemp(prefix="gradcheck-")
            node.config.add_cleanup(partial(shutil.rmtree, self._shared))
        node.workerinput[_FOLDER] = self._shared

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if item.get_closest_marker(MARKER):
            return (yield)
        _launches.repair_if_in_use()
        from gradcheck.torch._audit.recorder import Recorder

        recorder, found = Recorder(self._settings), Audit()
        try:
            with recorder:
                yield
        except Exception as failure:
            # The test has failed already, and a wrong op may be why.
            if report := self._audit(item, recorder, found):
                item.add_report_section("call", "gradcheck", report)
            raise failure
        if report := self._audit(item, recorder, found):
            pytest.fail(report, pytrace=False)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if report.when == "call":
            report.gradcheck = item.stash.get(_ROWS, [])
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for row in getattr(report, "gradcheck", ()):
            self._rows.setdefault(row["key"], row)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_idle = session.config.getoption("collectonly") or self._is_worker
        if not (is_idle or session.exitstatus or self._has_checked()):
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("gradcheck")
        by_op: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
        for row in self._rows.values():
            by_op[row["op"]].append(row)
        width = max(map(len, by_op), default=0)
        for op, rows in sorted(by_op.items()):
            counts = Counter(row["verdict"] for row in rows)
            verdicts = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
            seconds = sum(row["seconds"] for row in rows)
            terminalreporter.line(_result.printable(f"{op:{width}}  {verdicts} ({seconds:.1f} s)"))
        for row in self._rows.values():
            # A failure is shown with its test.
            if row["verdict"] in ("inconclusive", "error"):
                terminalreporter.line(f"\n{row['report']}")
        if not self._has_checked():
            terminalreporter.line(_audit.NOTHING_CHECKED, red=True)

    def _has_checked(self) -> bool:
        return any(row["verdict"] in ("pass", "fail") for row in self._rows.values())

    def _audit(self, item: pytest.Item, recorder: Any, found: Audit) -> str | None:
        """Gives the report if an op fails."""
        groups = recorder.groups
        found._check([partial(self._result_of, group) for group in groups])
        item.stash[_ROWS] = [
            {
                "key": _name_of(group) or f"{result.op} {result.shapes} {id(result._report)}",
                "op": result.op,
                "verdict": result.verdict,
                "seconds": result.seconds,
                "report": str(result),
            }
            for group, result in zip(groups, found._in_order, strict=True)
        ]
        return str(found) if found.verdict == "fail" else None

    def _result_of(self, group: Any) -> OpResult:
        from gradcheck.torch._audit.checking import check_group

        check = partial(check_group, group, self._settings)
        if group.call is None:
            return check()
        key = group.target.identity, _circumstances(group)
        if key not in self._known:
            name = _name_of(group)
            known = _once(Path(self._shared, name), check) if self._shared and name else check()
            # A traceback would keep the op's tensors alive.
            self._known[key] = _result.without_exception(known)
        return replace(self._known[key], **vars(group.site))


def _circumstances(group: Any) -> Hashable:
    """Besides the op's code, what its verdict depends on."""
    call = group.call
    return group.signature, *sorted(call.used), *map(frozenset, (call.readers, call.early_readers))


def _name_of(group: Any) -> str | None:
    """The same in each worker, or None for an op that a function defines."""
    address = group.call and group.target.address
    if not address or "<" in address.attribute:
        return None
    text = repr((address, group.target.source, _circumstances(group)))
    return hashlib.sha256(text.encode()).hexdigest()


def _once(path: Path, check: Any) -> OpResult:
    with path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        if not (stored := file.read()):
            file.write(stored := pickle.dumps(_result.without_exception(check())))
    result: OpResult = pickle.loads(stored)
    return result
