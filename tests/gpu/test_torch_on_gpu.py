"""The PyTorch front with CUDA tensors."""

import subprocess
import sys

import pytest
import torch
from on_gpu import GPU, expect_right_and_wrong, normal, right_and_wrong
from torch.nn import functional

import audited_model
import gradcheck
from gradcheck.torch import check
from support import custom, each_dtype, expect, scaled_gradient, sine


@each_dtype
def test_the_engine_works_on_the_gpu(dtype):
    x = normal(64, 4096, dtype=dtype)
    expect(check(sine(), x), "pass", " cuda ")
    expect(check(sine(1.01), x), "fail", "1.01")


def test_one_wrong_element_of_a_large_tensor_is_named():
    def backward(g, x):
        gradient = g * x.cos()
        gradient[1234, 567] += 1
        return gradient

    x = normal(4096, 4096, dtype=torch.bfloat16)
    expect(check(custom(torch.sin, backward), x), "fail", "[1234, 567]")


def test_further_properties_and_modes():
    properties = ["LayoutInvariance", "Determinism", "Linearity", "ChainRule", "Subgradient"]
    options = {"properties": properties, "order": 2, "modes": ("rev", "fwd")}
    expect(check(torch.tanh, normal(7, 29), **options), "pass", "unaligned")
    expect(check(sine(1.01), normal(7, 29), **options), "fail")


def test_complex_tensors():
    expect_right_and_wrong(torch.fft.fft, normal(8, 60, dtype=torch.cfloat))


def test_arguments_on_two_devices():
    expect_right_and_wrong(lambda a, b: a.to(GPU) * b, normal(9, 5).cpu(), normal(9, 5, seed=1))
    expect_right_and_wrong(lambda a, b: (a * b).cpu(), normal(9, 5), torch.tensor(1.5))


def test_a_stream_and_a_default_device_of_the_callers():
    x = normal(512, 4096)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), torch.device(GPU):
        expect_right_and_wrong(lambda x: x.softmax(-1), x)


def test_dropout_leaves_the_generator_as_it_was():
    before = torch.cuda.get_rng_state()
    expect_right_and_wrong(functional.dropout, normal(64, 200, dtype=torch.bfloat16))
    assert torch.equal(torch.cuda.get_rng_state(), before)


def test_memory_that_is_never_written_fails():
    def backward(g, x):
        gradient = torch.empty_like(x)
        gradient[:, :-1] = (g * x.cos())[:, :-1]
        return gradient

    expect(check(custom(torch.sin, backward), normal(8, 33)), "fail", "never written")


@right_and_wrong
def test_no_probe_trips_a_device_assert(factor, verdict):
    def loss(p):
        p = scaled_gradient(factor)(p)
        return functional.binary_cross_entropy(p, torch.zeros_like(p), reduction="none")

    p = torch.tensor([1e-9, 0.25, 0.5], dtype=torch.float64, device=GPU)
    expect(check(loss, p, domains=gradcheck.Domain.range(0, 1)), verdict)
    expect(check(loss, p + 1), "error", "out of range")
    assert p.sum().item() > 0


def test_the_drop_ins():
    x = normal(5, 7).requires_grad_()
    assert gradcheck.torch.gradcheck(torch.tanh, x, check_batched_grad=True, check_forward_ad=True)
    assert gradcheck.torch.gradgradcheck(torch.tanh, x)
    assert not gradcheck.torch.gradcheck(sine(1.01), x, raise_exception=False)


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
@right_and_wrong
def test_compiled_kernels(mode, factor, verdict):
    class Scaled(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, g):
            return factor * g

    @torch.compile(mode=mode)
    def norm(x, weight):
        return functional.silu(functional.rms_norm(Scaled.apply(x), weight.shape, weight))

    torch.compiler.reset()
    inputs = normal(64, 1000, dtype=torch.bfloat16), normal(1000, dtype=torch.bfloat16, seed=1)
    expect(check(norm, inputs), verdict)


@pytest.mark.parametrize("op", [None, *audited_model.FAULTS])
def test_an_audit_pins_a_fault_on_its_op(monkeypatch, tmp_path, op):
    monkeypatch.setattr(audited_model, "planted", {op and audited_model.FAULTS[op][0]})
    with torch.device(GPU):
        model = audited_model.Transformer(audited_model.Size())
    found = gradcheck.torch.audit(model.step, out=tmp_path)
    assert len(found.results) >= len(audited_model.FAULTS)
    others = [(each.op, each.verdict) for each in found.results if not each.passed]
    assert others == ([(op, "fail")] if op else []), found


def test_the_command_checks_fuzzes_and_replays(tmp_path):
    (tmp_path / "ops.py").write_text("""
import torch, gradcheck.torch

options = {"devices": "cuda", "dtypes": ("f32", "bf16"), "examples": [[(7, 29)]]}
OPS = [
    gradcheck.torch.Op("right", torch.tanh, **options),
    gradcheck.torch.Op("wrong", lambda x: x * x.detach(), **options),
]
""")

    def run(*arguments):
        command = [sys.executable, "-m", "gradcheck", *arguments, "--plugin", "ops.py"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    checked = run("check")
    assert "2 pass, 2 fail" in checked.stdout, checked
    assert (fuzzed := run("fuzz", "right", "--cases", "20")).returncode == 0, fuzzed
    assert (fuzzed := run("fuzz", "wrong", "--cases", "5")).returncode == 1, fuzzed
    replayed = run("replay", "gradcheck-failures")
    assert replayed.stdout.startswith("fail"), replayed
