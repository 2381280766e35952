"""What a check costs, and the ways to bound it and to watch it."""

import io
import time

import jax.numpy as jnp
import pytest
import torch
from torch.nn import functional

import gradcheck
from gradcheck import _progress
from support import expect, normal, scaled_gradient, sine


def test_three_inputs_share_their_calls():
    calls = []

    def norm(x, weight, bias):
        calls.append(None)
        return functional.layer_norm(x, weight.shape, weight, bias)

    inputs = [normal(*shape, dtype=torch.float64) for shape in ((64, 256), (256,), (256,))]
    expect(gradcheck.torch.check(norm, inputs), "pass")
    assert len(calls) <= 24


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=str)
def test_a_hundred_parameters_share_their_evaluations(dtype):
    class Deep(torch.nn.Module):
        def __init__(self, factor):
            super().__init__()
            torch.manual_seed(0)
            self.layers = torch.nn.ModuleList(torch.nn.Linear(4, 4) for _ in range(50))
            self.spoiled = scaled_gradient(factor)

        def forward(self, x):
            for k, layer in enumerate(self.layers):
                bias = self.spoiled(layer.bias) if k == 31 else layer.bias
                x = x + functional.linear(x, layer.weight, bias).tanh() / 4
            return x

    x = normal(3, 4, dtype=dtype)
    right = gradcheck.torch.check(Deep(1.0).to(dtype), x)
    expect(right, "pass")
    assert right.evaluations <= 20
    wrong = gradcheck.torch.check(Deep(1.01).to(dtype), x)
    expect(wrong, "fail")
    assert [fault.tensor for fault in wrong.faults] == ["layers.31.bias"]


def loss_in_f32(factor, targets):
    """A cross-entropy whose rounding no mode can take out."""

    class Loss(torch.autograd.Function):
        @staticmethod
        def forward(ctx, logits):
            ctx.save_for_backward(logits)
            scores = jnp.asarray(logits.detach().numpy(), dtype=jnp.float32)
            losses = jnp.log(jnp.exp(scores).sum(1)) - scores[jnp.arange(8), targets.numpy()]
            return logits.new_tensor(float(losses.mean()))

        @staticmethod
        def backward(ctx, upstream):
            (logits,) = ctx.saved_tensors
            return factor * upstream * (logits.softmax(1) - functional.one_hot(targets, 1000)) / 8

    return Loss.apply


def test_a_loss_that_is_f32_inside_stops_early():
    logits, targets = normal(8, 1000, dtype=torch.float64), torch.arange(8)
    for factor, verdict in ((1, "pass"), (2, "fail")):
        result = gradcheck.torch.check(loss_in_f32(factor, targets), logits)
        expect(result, verdict)
        assert result.evaluations < 800


@pytest.mark.parametrize("factor", [1, 2])
def test_a_time_limit_ends_a_check_without_a_verdict(factor):
    def slow(x):
        time.sleep(0.02)
        return sine(factor)(x)

    result = gradcheck.torch.check(slow, normal(8), config={"time_limit": 0.01})
    expect(result, "inconclusive", "raise time_limit")
    assert result.evaluations == 0
    in_time = gradcheck.torch.check(sine(factor), normal(8), config={"time_limit": 1e6})
    expect(in_time, "pass" if factor == 1 else "fail")


def test_a_time_limit_in_jax():
    late = gradcheck.jax.check(jnp.sin, (jnp.arange(3.0),), config={"time_limit": 1e-6})
    expect(late, "inconclusive", "raise time_limit")


@pytest.mark.parametrize("limit", [0, -1, float("nan"), "1m"])
def test_a_time_limit_that_is_no_time(limit):
    with pytest.raises(ValueError, match="time_limit"):
        gradcheck.torch.check(torch.sin, normal(3), config={"time_limit": limit})


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_on_a_terminal_and_is_erased(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 0)

    def waiting(x):
        deadline = time.monotonic() + 60
        while is_terminal and not stream.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
        return x.sin()

    expect(gradcheck.torch.check(waiting, normal(3)), "pass")
    shown = stream.getvalue()
    assert (
        ("calls of waiting" in shown and shown.endswith("\r\x1b[K")) if is_terminal else not shown
    )
