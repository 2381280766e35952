"""Prints the report under a failed assertion about a Result, which pytest would cut short."""

from collections.abc import Generator
from typing import Any

import pytest

from gradcheck._result import CheckFailed, Result


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    failure = (yield).get_result().longrepr
    raised = call.excinfo
    if not raised or not raised.errisinstance(AssertionError) or raised.errisinstance(CheckFailed):
        return
    # A rewritten assertion keeps the value of each of its parts among the locals.
    values = raised.traceback[-1].locals.values()
    for report in dict.fromkeys(str(value) for value in values if isinstance(value, Result)):
        if hasattr(failure, "addsection"):
            failure.addsection("gradcheck", report)
