"""Adds --gradcheck, and prints the report under a failed assertion about a Result or an Audit."""

from collections.abc import Generator
from typing import Any

import pytest

from gradcheck._audit import Audit
from gradcheck._result import CheckFailed, Result


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("gradcheck").addoption
    add("--gradcheck", action="store_true", help="check the custom PyTorch ops that the tests run")
    add("--gradcheck-skip", action="append", default=[], metavar="OP", help="leave out this op")
    add("--gradcheck-timeout", type=float, metavar="SECONDS", help="for each check; default: 600")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "no_gradcheck: leave this test out of --gradcheck")
    if config.getoption("gradcheck"):
        from gradcheck._pytest_audit import AuditPlugin

        config.pluginmanager.register(AuditPlugin(config))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    failure = (yield).get_result().longrepr
    raised = call.excinfo
    if not raised or not raised.errisinstance(AssertionError) or raised.errisinstance(CheckFailed):
        return
    # A rewritten assertion keeps the value of each of its parts among the locals.
    values = raised.traceback[-1].locals.values()
    for report in dict.fromkeys(
        str(value) for value in values if isinstance(value, Result | Audit)
    ):
        if hasattr(failure, "addsection"):
            failure.addsection("gradcheck", report)
