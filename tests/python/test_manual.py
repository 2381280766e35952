"""Each example of the manual is part of a file that the tests run, and each link is sound."""

import re
import subprocess
import sys

import pytest

import gradcheck
from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
ENDINGS = {"cpp": (".cpp", ".cu"), "python": (".py",), "cmake": (".txt",), "sh": (".sh",)}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def squeezed(code):
    return re.sub(r"(?://|# ).*|[\s\\]", "", code)


def is_tested(language, block):
    """A blank line or a comment may stand for lines that are left out."""
    if language == "sh":
        pieces = re.findall(r"^gradcheck .*", block.replace("\\\n", ""), re.MULTILINE)
    else:
        pieces = re.split(r"\n\s*(?://.*|# .*)?\n", block)
    return any(
        all(squeezed(piece) in squeezed(path.read_text()) for piece in pieces)
        for path in ROOT.glob("docs/examples/**/*")
        if path.suffix in ENDINGS[language]
    )


@each_page
def test_each_example_is_tested(page):
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S):
        assert language not in ENDINGS or is_tested(language, block), block


def test_an_example_that_no_file_has_is_noticed():
    assert not is_tested("cpp", "assert_shape(y, {2, 3});")
    assert not is_tested("sh", "gradcheck check --no-such-flag")


@each_page
def test_each_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)# ]*)#?([^) ]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], path


def test_the_commands_run(tmp_path):
    script = ROOT / "docs/examples/commands.sh"
    subprocess.run([script, gradcheck.cmake_prefix_path], cwd=tmp_path, check=True)


def test_the_commands_for_python_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHON", sys.executable)
    subprocess.run([ROOT / "docs/examples/python_commands.sh"], cwd=tmp_path, check=True)


def test_the_readmes_example_runs_as_pasted_and_prints_what_it_shows():
    readme = (ROOT / "README.md").read_text()
    code, shown = re.search(r"```python\n(.*?)```\n\n```\n(.*?) +\.\.\.\n", readme, re.S).groups()
    done = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)
    # The counts and the worst elements follow the framework's random numbers.
    assert shown.splitlines()[1] == done.stdout.splitlines()[1]
    assert done.stdout.startswith("fail    LeakyRelu bf16 cpu 64x4096")


def test_the_manual_has_the_packages_ranges_of_versions():
    project, page = ((ROOT / name).read_text() for name in ("pyproject.toml", "docs/install.md"))
    ranges = set(re.findall(r'"(torch|jax|triton)>=([\d.]+),<(\d+)\.(\d+)"', project))
    assert len(ranges) == 3
    for name, least, major, minor in ranges:
        assert f"{name} {least} to {major}.{int(minor) - 1}" in page.lower()


def test_the_method_has_the_numbers_of_its_example():
    script = ROOT / "docs/examples/walk.py"
    printed = subprocess.run([sys.executable, script], check=True, capture_output=True, text=True)
    page = (ROOT / "docs/method.md").read_text()
    numbers = re.findall(r"g\[0, 3\] = (\S+),", printed.stdout)
    assert len(numbers) == 6
    assert all(number.replace("e-0", "e-") in page for number in numbers)
