"""Makes pytest print the whole report when `assert result.verdict == "pass"` fails."""

from gradcheck._result import Verdict


def pytest_assertrepr_compare(op: str, left: object, right: object) -> list[str] | None:
    for side in (left, right):
        if isinstance(side, Verdict):
            return [f"{left!r} {op} {right!r}\n{side.report}"]
    return None
