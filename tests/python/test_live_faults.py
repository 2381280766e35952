"""Faults of PyTorch and JAX themselves. Each must fail while the installed version has it."""

import doctest
import math
from pathlib import Path

import jax
import jax.numpy as jnp
import mpmath
import pytest
import torch
from torch.nn import functional

import gradcheck
from support import expect


def f64(values):
    return torch.tensor(values, dtype=torch.float64)


def slope(function, x, order=1):
    with mpmath.workdps(60):
        return float(mpmath.diff(function, x, order, h=mpmath.mpf(10) ** -20))


def gradient(function, x, create_graph=False):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(function(x).sum(), x, create_graph=create_graph)[0], x


def expect_as_observed(result, observed, truth):
    """`observed` is what the framework gives, without gradcheck."""
    __tracebackhide__ = True
    expect(result, "pass" if observed == pytest.approx(truth, rel=1e-3, abs=0) else "fail")


def ctc(log_probabilities):
    return functional.ctc_loss(log_probabilities, torch.tensor([[1]]), [1], [1])


def clamp(x):
    return x.clamp(1, 1)


def repeated_embedding(weight):
    return functional.embedding(torch.zeros(1000, dtype=torch.long), weight)


@pytest.mark.parametrize(
    ("function", "x", "truth"),
    [
        (ctc, f64([[[0.5, 0.5]]]).log(), [0, -1]),
        (clamp, f64([1]), [0]),
        (torch.linalg.det, f64([[1, 2], [2, 4]]), [4, -2, -2, 1]),
        (lambda x: x.logsumexp(0), torch.tensor([-1e9, -1e9]), [0.5, 0.5]),
        (repeated_embedding, torch.ones(1, 8, dtype=torch.bfloat16), [1000] * 8),
    ],
    ids=["ctc_loss", "clamp", "det", "logsumexp", "embedding"],
)
def test_torch_gradients(function, x, truth):
    expect_as_observed(
        gradcheck.torch.check(function, x), gradient(function, x)[0].flatten().tolist(), truth
    )


def test_layer_norm_sums_in_bf16():
    def norm(bias):
        return functional.layer_norm(bias.new_ones(rows, 8), (8,), torch.ones_like(bias), bias)

    rows, bias = 1024 * torch.get_num_threads(), torch.ones(8, dtype=torch.bfloat16)
    result = gradcheck.torch.check(norm, bias, upstream=torch.ones(rows, 8, dtype=torch.bfloat16))
    expect_as_observed(result, gradient(norm, bias)[0].tolist(), [rows] * 8)


TINY_GRADIENTS = pytest.mark.parametrize(
    ("name", "x", "dtype", "exact"),
    [
        ("sinc", 1e-4, "float32", mpmath.sincpi),
        ("sigmoid", 40.0, "float64", mpmath.sigmoid),
        ("asinh", 1e20, "float32", mpmath.asinh),
    ],
)


@TINY_GRADIENTS
def test_torch_tiny_gradients(name, x, dtype, exact):
    function, tensor = getattr(torch, name), torch.tensor([x], dtype=getattr(torch, dtype))
    result = gradcheck.torch.check(function, tensor, name, properties=["RelativeAccuracy"])
    expect_as_observed(result, gradient(function, tensor)[0].item(), slope(exact, tensor.item()))
    assert result.passed or result.properties[5].verdict == "fail"


@TINY_GRADIENTS
def test_jax_tiny_gradients(name, x, dtype, exact):
    function = jax.nn.sigmoid if name == "sigmoid" else getattr(jnp, name)
    with jax.enable_x64(dtype == "float64"):
        array = jnp.asarray(x, dtype)
        result = gradcheck.jax.check(function, array, name, properties=["RelativeAccuracy"])
        expect_as_observed(result, float(jax.grad(function)(array)), slope(exact, float(array)))
    assert result.passed or result.properties[5].verdict == "fail"


@pytest.mark.parametrize("reference", [None, "sinc"])
def test_torch_second_derivative_of_sinc(reference):
    first, x = gradient(torch.sinc, f64([0]), create_graph=True)
    observed = torch.autograd.grad(first, x)[0].item()
    expect_as_observed(
        gradcheck.torch.check(torch.sinc, f64([0]), reference, order=2), observed, -(math.pi**2) / 3
    )


def test_torch_tangent_of_logcumsumexp():
    def function(x):
        return x.logcumsumexp(0)

    observed = torch.func.jvp(function, (f64([0, 40]),), (f64([1, 0]),))[1][0].item()
    expect_as_observed(gradcheck.torch.check(function, f64([0, 40]), modes=("fwd",)), observed, 1)


@pytest.mark.skipif(not torch.__version__.startswith("2.10."), reason="the page is about 2.10")
def test_the_manuals_faults_reproduce():
    page = Path(__file__).parents[2] / "docs/pytorch-faults.md"
    failed, attempted = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert failed == 0 < attempted
