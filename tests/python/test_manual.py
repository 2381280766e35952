"""Each example of the manual is part of a file that the tests run, and each link is sound."""

import re
import subprocess
import sys

import pytest

import gradcheck
from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
ENDINGS = {"cpp": (".cpp", ".cu"), "python": (".py",), "cmake": (".txt",), "sh": (".sh",)}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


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


def test_the_audit_command_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHON", sys.executable)
    subprocess.run([ROOT / "docs/examples/audit.sh"], cwd=tmp_path, check=True)


def test_the_method_has_the_numbers_of_its_example():
    script = ROOT / "docs/examples/walk.py"
    printed = subprocess.run([sys.executable, script], check=True, capture_output=True, text=True)
    page = (ROOT / "docs/method.md").read_text()
    numbers = re.findall(r"g\[0, 3\] = (\S+),", printed.stdout)
    assert len(numbers) == 6
    assert all(number.replace("e-0", "e-") in page for number in numbers)
