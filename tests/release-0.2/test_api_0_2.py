"""A Python program of release 0.2, which uses each name and keyword that 0.1 did not have."""

import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
import torch

import gradcheck

HERE = Path(__file__).parent


class Halved(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x

    @staticmethod
    def backward(ctx, upstream):
        return upstream


@jax.custom_vjp
def halved(x):
    return 2 * x


halved.defvjp(lambda x: (2 * x, None), lambda _, upstream: (upstream,))

KEYWORDS = {
    "surrogate": lambda x: x,
    "arithmetic": None,
    "quantised": "operands",
    "rounding": "nearest",
    "known_loss": {"f32": (2, "pinned")},
    "examples": [[(3,)]],
}
OPS = [
    gradcheck.torch.Op("torch_halved", Halved.apply, overwrites="upstream", **KEYWORDS),
    gradcheck.jax.Op("jax_halved", halved, **KEYWORDS),
]


def status_of(*words, cwd):
    return subprocess.run([sys.executable, "-m", *words], cwd=cwd, check=False).returncode


def test_this_file_is_a_plugin(tmp_path):
    assert status_of("gradcheck", "check", "--plugin", __file__, "--threads=1", cwd=tmp_path) == 0


def test_check(tmp_path):
    config = gradcheck.Config(
        time_limit=600,
        quantised="operands",
        rounding="nearest",
        known_loss=(2, "pinned"),
        max_resolution=0.1,
    )
    x = torch.arange(1.0, 9)
    keywords = {"config": config, "surrogate": lambda x: x}
    gradcheck.jax.check(halved, jnp.asarray(x), **keywords).require_pass()
    right = gradcheck.torch.check(Halved.apply, x, overwrites=["upstream", 0], **keywords)
    assert right.passed and right.coarse_resolution is None
    for arithmetic in ("fp8", "mxfp8", "mxfp4", "nvfp4", "int8"):
        config = {"arithmetic": arithmetic, "quantised": "intermediates", "rounding": "stochastic"}
        assert gradcheck.torch.check(torch.neg, x, config=config).verdict == "inconclusive"

    wrong = gradcheck.torch.check(Halved.apply, x)
    assert wrong.faults[0].worst[0].input in x
    wrong.write_html(tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size > 0
    assert callable(gradcheck.triton.use_interpreter)


def test_audits(tmp_path):
    keywords = {
        "seed": 1,
        "config": "default",
        "skip": ["Other*"],
        "builtin": False,
        "memory_limit": 1e9,
        "out": tmp_path,
    }
    x = torch.arange(1.0, 9, requires_grad=True)
    with gradcheck.torch.audit(**keywords) as block:
        Halved.apply(x).sum().backward()
    for audit in (
        block,
        gradcheck.torch.audit(step=lambda: Halved.apply(x).sum().backward(), **keywords),
        gradcheck.jax.audit(fn=lambda x: halved(x).sum(), args=jnp.arange(1.0, 9), **keywords),
    ):
        assert isinstance(audit, gradcheck.Audit)
        assert (audit.verdict, audit.passed) == ("fail", False)
        with pytest.raises(gradcheck.CheckFailed):
            audit.require_pass()
        (result,) = audit.results
        assert isinstance(result, gradcheck.OpResult)
        assert (result.op.lower(), result.calls, bool(result.module_path)) == ("halved", 1, False)
        assert Path(__file__).name in result.source and Path(__file__).name in result.call_site
        assert Path(result.test_file).exists()


def test_the_stored_calls():
    for front, wrong, name in (
        (gradcheck.torch, Halved.apply, "torch-call.pt"),
        (gradcheck.jax, halved, "jax-call.pkl"),
    ):
        assert front.replay(op=wrong, path=HERE / name).verdict == "fail"
        assert front.replay(op=lambda x: 2 * x, path=HERE / name).verdict == "pass"


def test_the_commands(tmp_path):
    (tmp_path / "test_step.py").write_text("""
import pytest, torch

class Halved(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: 2 * x)
    backward = staticmethod(lambda ctx, upstream: upstream)

def test_step():
    Halved.apply(torch.arange(1.0, 9, requires_grad=True)).sum().backward()

@pytest.mark.no_gradcheck
def test_nothing():
    pass

if __name__ == "__main__":
    test_step()
""")
    flags = "--steps 1 --skip Other --builtin --max-memory 1G --out found --seed 1 --timeout 60s"
    reports = "--run-id night --json r.json --junit r.xml --html r.html"
    words = f"gradcheck audit {flags} {reports} test_step.py --flag".split()
    assert status_of(*words, cwd=tmp_path) == 1
    flags = "--gradcheck --gradcheck-skip Other --gradcheck-timeout 60 --strict-markers"
    assert status_of("pytest", *flags.split(), "test_step.py", cwd=tmp_path) == 1
