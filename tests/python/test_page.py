"""The HTML report, in headless Chromium."""

import html
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = Path(sys.executable).parent / "gradcheck"
MARKUP = '</script><img id="injected" src=x onerror="document.title=1"><!--'
# It works the filters as a user would, and leaves what it saw in the page.
PROBE = """<script>
const count = (selector) => document.querySelectorAll(selector).length;
const listed = () => [...document.querySelectorAll("#cases .id")].map((each) => each.textContent);
const choose = (name, value) => {
  const field = document.forms[0].elements[name];
  field.value = value;
  field.dispatchEvent(new Event("input", {bubbles: true}));
  return listed();
};
const seen = {
  all: listed(), text: document.body.innerText, injected: count("#injected"),
  requests: performance.getEntriesByType("resource").length,
  cells: count("#matrix button"), red: count("#matrix .fail"),
  map: count(".heat-map rect"), bars: count(".histogram rect"),
  points: count(".plot circle"), resolutions: count("summary .resolution"),
  colours: new Set([...document.querySelectorAll(".heat-map rect")]
    .map((each) => each.getAttribute("fill"))).size,
  failing: choose("verdict", "fail"),
};
choose("verdict", "");
seen.searched = choose("text", "SOFTMAX/bf16");
choose("text", "");
seen.fixed = choose("change", "fixed");
choose("change", "");
document.querySelector("#matrix .pass").click();
seen.clicked = listed();
document.body.textContent = JSON.stringify(seen);
</script></body>"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    flags = ["tanh", "softmax", "--shapes", "4x6", "--dtype", "f32,bf16", "--json", "-"]
    before = json.loads(subprocess.run([COMMAND, "check", *flags], capture_output=True).stdout)
    after = json.loads(json.dumps(before))
    before["cases"][1]["verdict"] = "fail"
    fault = {
        "tensor": MARKUP,
        "quantity": "gradient",
        "description": MARKUP,
        "count": 1,
        "worst": [{"coordinates": [1, 2], "actual": "nan", "expected": 1.5, "budget_used": "inf"}],
        "map": {"shape": [2, 3], "rows": ["0.0", "00c"], "histogram": [4] + [0] * 11 + [1]},
    }
    shades = {"least": 3e4, "most": 9e4, "rows": ["09"]}
    scatter = {"input": [1, 2, 3], "truth": [1, 2, 4], "error": [0, 1, 2], "wrong": "011"}
    plotted = {
        **fault,
        "map": {"shape": [2], "rows": ["bb"], "histogram": [0] * 11 + [2, 0], "shades": shades},
        "scatter": {"input_name": MARKUP, **scatter},
    }
    after["made"]["plugins"] = [MARKUP]
    after["cases"][0].update(
        id=MARKUP,
        op=MARKUP,
        message=MARKUP,
        replay=MARKUP,
        verdict="fail",
        properties=[{"name": MARKUP, "verdict": "fail", "faults": [fault, plotted]}],
    )
    for name, report in (("before", before), ("after", after)):
        (folder / name).write_text(json.dumps(report))
    merge = [COMMAND, "merge", "after", "--baseline", "before", "--html", "-"]
    page = subprocess.run(merge, cwd=folder, capture_output=True, text=True).stdout
    (folder / "page.html").write_text(page.replace("</body>", PROBE))
    # The sandbox does not start as root, and the page is our own.
    browser = [
        "chromium",
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
    ]
    browser += [f"--user-data-dir={folder}/profile", "--dump-dom", (folder / "page.html").as_uri()]
    dom = subprocess.run(browser, capture_output=True, text=True, check=True, timeout=120).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*?)\s*</body>", dom, re.DOTALL)[1]))


def test_names_and_messages_stay_text(seen):
    assert (seen["injected"], seen["requests"]) == (0, 0)
    assert seen["text"].count(MARKUP) >= 6


def test_the_matrix_and_a_failure_are_drawn(seen):
    assert (seen["cells"], seen["red"], seen["map"], seen["bars"]) == (4, 1, 8, 13)
    assert (seen["points"], seen["colours"], seen["resolutions"]) == (6, 5, 4)
    assert re.search(r"Made on 2[\d-]+ at [\d:]+ UTC by gradcheck \d", seen["text"])
    assert "1 newly failing" in seen["text"]
    assert "partial" not in seen["text"]


def test_filters(seen):
    assert len(seen["all"]) == 5
    assert seen["failing"] == [MARKUP] == seen["all"][:1]
    assert seen["searched"] == ["softmax/bf16/cpu/4x6/seed:0"]
    assert seen["fixed"] == ["tanh/bf16/cpu/4x6/seed:0"]
    assert seen["clicked"] == ["softmax/f32/cpu/4x6/seed:0"]
