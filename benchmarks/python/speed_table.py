"""The speed benchmark's tables."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass
class Row:
    case: str
    detail: str
    figure: float
    target: str
    is_met: bool


def at_least(case: str, detail: str, figure: float, target: float) -> Row:
    return Row(case, detail, figure, f"at least {target}", figure >= target)


def at_most(case: str, detail: str, figure: float, target: float) -> Row:
    return Row(case, detail, figure, f"at most {target}", figure <= target)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def print_table(title: str, rows: Iterable[Row]) -> None:
    """In Markdown, each row as it comes."""
    print(f"\n| {title} | Measured | Figure | Target |\n| --- | --- | --- | --- |")
    for row in rows:
        figure = f"{row.figure:.0f}" if row.figure >= 100 else f"{row.figure:.3g}"
        target = row.target + ("" if row.is_met else ": **missed**")
        print(f"| {row.case} | {row.detail} | {figure} | {target} |", flush=True)
