"""What happens without the repairs, or where they cannot be made."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


def output_of(program, interprets="1"):
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    environment = {
        **os.environ,
        "TRITON_INTERPRET": interprets,
        "CUDA_VISIBLE_DEVICES": "",
        "PYTHONPATH": path,
    }
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    return (done.stdout + done.stderr).decode()


def test_the_unrepaired_interpreter_gets_the_blame_in_bf16():
    printed = output_of("""
from test_arithmetic import *
from support import custom
import gradcheck

def product(a, b):
    return run(lambda a, b: a * b, a.contiguous(), b, a.dtype)

square = custom(torch.square, lambda v, x: product(v, 2 * x))
print(gradcheck.torch.check(square, normal(SIZE, SIZE, dtype=torch.bfloat16)))
gradcheck.triton.use_interpreter()
print(gradcheck.torch.check(square, normal(SIZE, SIZE, dtype=torch.bfloat16)))
""")
    assert "\npass " in printed
    assert printed.startswith("inconclusive")
    assert "call gradcheck.triton.use_interpreter()" in printed


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("triton.__version__ = '3.1.0'", "and this is 3.1.0"),
        ("del interpreter.InterpreterBuilder.create_fma", "does not fit: it has no create_fma"),
        (
            "interpreter.InterpreterBuilder.create_fmul = lambda self, a, b: a",
            "does not fit: a kernel gives wrong values",
        ),
    ],
)
def test_a_triton_that_does_not_fit_is_refused(change, message):
    printed = output_of(
        "import gradcheck, triton\nfrom triton.runtime import interpreter\n"
        f"{change}\ngradcheck.triton.use_interpreter()"
    )
    assert "RuntimeError: gradcheck knows the interpreters of Triton 3.2 to 3.9" in printed
    assert message in printed


def test_without_triton_the_extra_is_named():
    printed = output_of(
        "import gradcheck, sys\nsys.modules['triton'] = None\ngradcheck.triton.use_interpreter()"
    )
    assert "install gradcheck[triton]" in printed


def test_with_no_gpu_the_interpreter_is_named():
    program = """
import gradcheck, torch, triton
launch = lambda x: triton.runtime.driver.active.get_current_device()
print(gradcheck.torch.check(launch, torch.ones(3)))
"""
    assert "no GPU; call gradcheck.triton.use_interpreter()" in output_of(program, interprets="0")
