"""`gradcheck audit` and `pytest --gradcheck`."""

import json
import socket
import subprocess
import sys

import pytest

from test_torch_audit import KERNELS

TRAIN = """
import sys
from kernels import *

print("started", __name__, sys.argv[1:])
for step in range(1000):
    Wave.apply(torch.linspace(-2, 2, 8 + step, requires_grad=True)).sum().backward()
    print("stepped")
"""
RANKS = """
import torch.distributed as dist
from kernels import *

class Summed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, upstream):
        dist.all_reduce(total := upstream.clone())
        return total

dist.init_process_group("gloo")
x = Summed.apply(torch.linspace(-2, 2, 8, requires_grad=True))
(Wave.apply(x) if dist.get_rank() == 1 else x).sum().backward()
"""
SUITE = """
import pytest
from kernels import *

def run():
    Wave.apply(torch.linspace(-2, 2, 8, requires_grad=True)).sum().backward()

@pytest.mark.parametrize("turn", range(4))
def test_wave(turn):
    run()

@pytest.mark.no_gradcheck
def test_left_out():
    run()

def test_plain():
    pass
"""


def project(folder, factor, **files):
    (folder / "kernels.py").write_text(KERNELS.replace("FACTOR", factor))
    for name, text in files.items():
        (folder / f"{name}.py").write_text(text)


def python(folder, line):
    command = [sys.executable, "-B", "-m", *line.split()]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


def verdicts(path):
    return {case["id"]: case["verdict"] for case in json.loads(path.read_text())["cases"]}


def test_a_script_runs_for_its_first_steps_and_has_reports_and_a_baseline(tmp_path):
    project(tmp_path, "1", train=TRAIN)
    right = python(tmp_path, "gradcheck audit --steps 2 --json right.json train.py --json 3")
    assert right.returncode == 0
    assert right.stdout.startswith("started __main__ ['--json', '3']\nstepped\npass: Wave (2 pass)")
    assert verdicts(tmp_path / "right.json") == {f"Wave/f32/cpu/{n}/seed:0": "pass" for n in (8, 9)}

    project(tmp_path, "1.05")
    flags = "--steps 2 --baseline right.json --junit r.xml --html r.html"
    wrong = python(tmp_path, f"gradcheck audit {flags} train.py")
    assert wrong.returncode == 1 and "2 newly failing" in wrong.stdout
    assert all("kernels.py:" in (tmp_path / name).read_text() for name in ("r.xml", "r.html"))
    assert len(list(tmp_path.glob("gradcheck-failures/test_Wave_*.py"))) == 2


@pytest.mark.parametrize(
    ("script", "status", "message"),
    [
        ("pass", 3, "ran no custom op"),
        (
            "from kernels import *\nWave.apply(torch.ones(3, requires_grad=True))\n1 / 0",
            3,
            "partial",
        ),
    ],
)
def test_a_script_that_checks_nothing_or_raises_is_not_green(tmp_path, script, status, message):
    project(tmp_path, "1", train=script)
    done = python(tmp_path, "gradcheck audit train.py")
    assert done.returncode == status and message in done.stdout


def test_bad_usage_runs_nothing(tmp_path):
    project(tmp_path, "1", train=TRAIN)
    for line in ("missing.py", "--json train.py train.py", "--steps 0 train.py", ""):
        done = python(tmp_path, f"gradcheck audit {line}")
        assert (done.returncode, done.stdout) == (2, "")


def test_each_rank_writes_its_part_and_a_collective_hangs_none(tmp_path):
    project(tmp_path, "1.05", train=RANKS)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = (
        f"torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    assert python(tmp_path, f"{launcher} -m gradcheck audit --json r.json train.py").returncode
    merged = python(tmp_path, "gradcheck merge r.rank0.json r.rank1.json --json all.json")
    assert merged.returncode == 1 and "it runs a collective" in merged.stdout
    assert verdicts(tmp_path / "all.json") == {
        "Summed/f32/cpu/8/seed:0/rank:0": "inconclusive",
        "Summed/f32/cpu/8/seed:0/rank:1": "inconclusive",
        "Wave/f32/cpu/8/seed:0/rank:1": "fail",
    }


@pytest.mark.parametrize("workers", ["", "-n 2"])
def test_pytest_fails_each_test_whose_op_is_wrong(tmp_path, workers):
    project(tmp_path, "1.05", test_suite=SUITE)
    printed = python(tmp_path, f"pytest --gradcheck {workers}").stdout
    assert "4 failed, 2 passed" in printed and "scaled by 1.05" in printed
    assert "Wave  1 fail (" in printed


def test_pytest_passes_a_right_op_and_not_a_run_that_checked_nothing(tmp_path):
    project(tmp_path, "1", test_suite=SUITE)
    right = python(tmp_path, "pytest --gradcheck")
    assert right.returncode == 0 and "Wave  1 pass (" in right.stdout
    empty = python(tmp_path, "pytest --gradcheck -k plain")
    assert empty.returncode == 5 and "nothing was checked" in empty.stdout


def test_without_the_flag_pytest_loads_no_framework(tmp_path):
    (tmp_path / "test_light.py").write_text(
        "import sys\ndef test():\n    assert not {'torch', 'jax'} & sys.modules.keys()"
    )
    assert python(tmp_path, "pytest").returncode == 0
