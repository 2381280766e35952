"""Backward passes that claim to be another function's derivative."""

import jax
import jax.numpy as jnp
import pytest
import torch

import gradcheck
from gradcheck.torch import check
from quantised_layers import learned_step, straight_through
from support import custom, each_dtype, expect, normal, scaled_gradient


def rounded(x):
    return x + (x.round() - x).detach()


@each_dtype
@pytest.mark.parametrize("step_shape", [(), (16, 1)])
def test_a_learned_step(dtype, step_shape):
    inputs = normal(16, 64, dtype=dtype), torch.full(step_shape, 0.17, dtype=dtype)

    def with_fault(fault):
        return check(learned_step(fault), inputs, surrogate=straight_through)

    expect(with_fault(""), "pass", "the true slopes are the surrogate's")
    expect(with_fault("a mask off by one level"), "fail", "gradient of x")
    assert [fault.tensor for fault in with_fault("a lacking term").faults] == ["step"]
    expect(check(learned_step(), inputs), "fail", "give a surrogate")
    expect(check(straight_through, inputs, surrogate=straight_through), "pass")


def test_a_detach_is_held_only_in_the_surrogate():
    x = normal(7, 29)
    expect(check(rounded, x, surrogate=rounded), "pass")
    expect(check(rounded, x), "fail", "zero almost everywhere")
    stray = check(lambda x: x * x.detach(), x)
    expect(stray, "fail", "scaled by 0.5")
    assert "surrogate" not in str(stray)


def under_no_grad(x):
    with torch.no_grad():
        error = x.round()
        error -= x
    return x + error


@pytest.mark.parametrize(
    "surrogate",
    [
        lambda x: x + (x.round() - x).data,
        lambda x: x + torch.detach(x.round() - x),
        lambda x: x + x.sum().item(),
        under_no_grad,
        custom(torch.clone, lambda g, x: g),
    ],
)
def test_each_way_to_detach_is_held(surrogate):
    expect(check(rounded, normal(7, 29), surrogate=surrogate), "pass")
    expect(check(scaled_gradient(1.01), normal(7, 29), surrogate=surrogate), "fail")


def test_only_slopes_are_compared_and_values_go_to_the_reference():
    x, reversal = normal(7, 29), scaled_gradient(-0.5)
    expect(check(reversal, x, surrogate=lambda x: 3 - x / 2), "pass")
    expect(check(reversal, x, surrogate=lambda x: x / 2), "fail", "sign")
    wrong_values = check(reversal, x, surrogate=lambda x: -x / 2, reference=torch.neg)
    expect(wrong_values, "fail", "ForwardConsistency: fail")


@each_dtype
def test_a_spiking_threshold(dtype):
    def spike(width):
        return custom(lambda x: (x > 0).to(x.dtype), lambda g, x: g / (1 + (width * x) ** 2))

    x, modes = normal(16, 64, dtype=dtype), ("rev", "fwd")
    expect(check(spike(2), x, surrogate=lambda x: (2 * x).atan() / 2, modes=modes), "pass")
    expect(check(spike(2.2), x, surrogate=lambda x: (2 * x).atan() / 2), "fail")


def test_a_module_hands_its_parameters_to_the_surrogate():
    class Quantiser(torch.nn.Module):
        def __init__(self, fault):
            super().__init__()
            self.step, self.function = torch.nn.Parameter(torch.tensor(0.17)), learned_step(fault)

        def forward(self, x):
            return self.function(x, self.step)

    x = normal(16, 64)
    expect(check(Quantiser(""), x, surrogate=straight_through), "pass")
    expect(check(Quantiser("a lacking term"), x, surrogate=straight_through), "fail", "of step")


def test_a_surrogate_that_is_no_function_or_raises_is_named():
    with pytest.raises(TypeError, match="surrogate must be a function"):
        check(rounded, normal(3), surrogate="identity")
    expect(check(rounded, normal(3), surrogate=lambda x: x[:2]), "error", "the surrogate of")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax(dtype):
    @jax.jit
    def surrogate(x, step):
        ratio = x / step
        return (ratio + jax.lax.stop_gradient(jnp.round(ratio) - ratio)) * step

    def quantiser(share):
        def backward(saved, g):
            ratio = saved[0].astype(float) / saved[1].astype(float)
            return g, (g * (jnp.round(ratio) - share * ratio)).sum().astype(g.dtype)

        def forward(x, step):
            return (jnp.round(x / step.astype(float)) * step).astype(x.dtype)

        function = jax.custom_vjp(forward)
        function.defvjp(lambda *args: (forward(*args), args), backward)
        return function

    args = jnp.asarray(normal(16, 64).numpy(), dtype), jnp.asarray(0.17, dtype)
    expect(gradcheck.jax.check(quantiser(1), args, surrogate=surrogate), "pass")
    expect(gradcheck.jax.check(quantiser(0), args, surrogate=surrogate), "fail", "of step")
    expect(gradcheck.jax.check(quantiser(1), args), "fail", "give a surrogate")
    inside = gradcheck.jax.check(quantiser(1), args, surrogate=jax.checkpoint(surrogate))
    expect(inside, "error", "cannot be held inside")


def test_a_cast_to_8_bits_is_part_of_a_fake_quantisers_values():
    quantiser = custom(lambda x: x.to(torch.float8_e4m3fn).to(x.dtype), lambda g, x: g)
    expect(check(quantiser, normal(32, 64), surrogate=lambda x: x), "pass")
    expect(check(quantiser, normal(32, 64)), "fail", "without its casts to 8 bits")
