"""The installed package, from fresh processes."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import gradcheck
from support import ROOT, build_against_package

COMMAND = Path(sys.executable).with_name("gradcheck")


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)


def test_it_imports_neither_framework_and_is_typed(tmp_path):
    script = "import sys, gradcheck; sys.exit('torch' in sys.modules or 'jax' in sys.modules)"
    assert run(sys.executable, "-c", script, cwd=tmp_path).returncode == 0
    assert Path(gradcheck.__file__).with_name("py.typed").exists()


def test_it_holds_each_library_but_those_of_c_and_cpp():
    package = Path(gradcheck.__file__).parent
    for binary in ("_core.abi3.so", "bin/gradcheck"):
        needed = re.findall(r"(lib[\w+]+)\.so\S* => (\S+)", run("ldd", binary, cwd=package).stdout)
        outside = {
            name
            for name, path in needed
            if not (package / path).resolve().is_relative_to(package.resolve())
        }
        assert outside == {"libc", "libm", "libstdc++", "libgcc_s"}


@pytest.mark.parametrize("imports", ["gradcheck, torch", "torch, gradcheck"])
def test_both_runtimes_of_openmp_work_in_either_order(tmp_path, imports):
    script = f"""
import {imports}
torch.set_num_threads(2)
x = torch.randn(256, 512, generator=torch.Generator().manual_seed(0))
gradcheck.torch.check(lambda x: x.softmax(1), x, config=dict(threads=2)).require_pass()
assert torch.get_num_threads() == 2
"""
    done = run(sys.executable, "-c", script, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_command_runs_a_plugin_that_is_built_against_the_wheel(tmp_path):
    source = ROOT / "docs/examples/swiglu_plugin.cpp"
    build_against_package(tmp_path, "add_library", f'MODULE "{source}"')
    right, wrong = (
        run(COMMAND, "check", op, "--plugin", "build/libbuilt.so", cwd=tmp_path)
        for op in ("swiglu_right", "swiglu_wrong")
    )
    assert (right.returncode, wrong.returncode) == (0, 1)
    assert "replay: gradcheck check swiglu_wrong" in wrong.stdout


def test_a_failure_reads_well_in_pytest(tmp_path):
    (tmp_path / "test_user.py").write_text("""
import torch, gradcheck

def check():
    return gradcheck.torch.check(lambda x: x.detach() * x, torch.arange(1.0, 9))

def test_verdict():
    assert check().verdict == "pass"

def test_truth():
    result = check()
    assert result

def test_require():
    check().require_pass()
""")
    sections = run(sys.executable, "-m", "pytest", "-q", "-rN", cwd=tmp_path).stdout.split(
        "_ test_"
    )[1:]
    assert len(sections) == 3
    for section in sections:
        assert "cause in the gradient of x: scaled by 0.5" in section
        assert "budget used" in section
    assert "_result.py" not in sections[2]


def test_the_manuals_example_passes(tmp_path):
    files = [
        ROOT / "docs/examples" / name
        for name in ("test_python.py", "test_audit.py", "test_quantised_example.py")
    ]
    done = run(sys.executable, "-m", "pytest", "-q", *files, cwd=tmp_path)
    assert done.returncode == 0, done.stdout
