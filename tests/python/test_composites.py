"""Functions made of several kernels, which round what they pass on."""

import itertools

import jax
import jax.numpy as jnp
import pytest
import torch

import gradcheck
from support import custom, expect, normal, scaled_gradient

ALLOWED_FOR = "the rounding of intermediate values was allowed for"


def standardised(x):
    return (x - x.mean(-1, keepdims=True)) ** 3


@pytest.mark.parametrize("modes", [("rev",), ("fwd",)])
def test_torch_rounding_between_kernels_is_allowed_for_and_hides_no_large_fault(modes):
    x = (normal(8, 32) + 200).half()
    expect(gradcheck.torch.check(standardised, x, modes=modes), "pass", ALLOWED_FOR)
    expect(
        gradcheck.torch.check(lambda x: standardised(scaled_gradient(2)(x)), x, modes=modes), "fail"
    )


@pytest.mark.parametrize("modes", [("rev",), ("fwd",)])
def test_jax_rounding_between_kernels_is_allowed_for_and_hides_no_large_fault(modes):
    x = jnp.asarray(normal(8, 32).numpy() + 200, jnp.float16)
    expect(gradcheck.jax.check(standardised, x, modes=modes), "pass", ALLOWED_FOR)

    def wrong(x):
        return 2 * standardised(x) - jax.lax.stop_gradient(standardised(x))

    expect(gradcheck.jax.check(wrong, x, modes=modes), "fail")


def test_a_saved_output_is_allowed_its_rounding():
    class Logsumexp(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            y = torch.empty(len(x), dtype=x.dtype)
            y.numpy()[:] = x.double().logsumexp(-1).numpy()
            ctx.save_for_backward(x, y)
            return y

        @staticmethod
        def backward(ctx, g):
            x, y = ctx.saved_tensors
            return g[:, None] * (x - y[:, None]).exp()

    expect(
        gradcheck.torch.check(Logsumexp.apply, (normal(8, 32) + 100).half()), "pass", ALLOWED_FOR
    )


def test_rounding_inside_a_backward_kernel_is_its_own():
    def summed_in_order(g, bias):
        return sum(g, start=torch.zeros_like(bias))

    bias = normal(8, dtype=torch.bfloat16)
    expect(
        gradcheck.torch.check(custom(lambda b: b.expand(1600, 8).clone(), summed_in_order), bias),
        "fail",
    )
    expect(
        gradcheck.torch.check(
            custom(lambda b: b.expand(1600, 8).clone(), lambda g, b: g.sum(0)), bias
        ),
        "pass",
    )


def test_a_race_does_not_pass_for_rounding():
    seeds = itertools.count()
    racy = custom(torch.clone, lambda g, x: g * (1 + normal(64, seed=next(seeds)) / 1000))
    expect(gradcheck.torch.check(lambda x: racy(x.exp()).exp(), normal(64) / 4), "fail")


def test_a_kink_that_rounding_crosses_is_not_blamed():
    x = torch.cat([torch.tensor([1 + 2**-7]), normal(15)]).bfloat16()
    # The first square is just above the threshold, and rounds to it.
    result = gradcheck.torch.check(lambda x: (x * x - (1 + 2**-6)).relu(), x)
    expect(result, "pass", "on a kink")
    # Elements that interact must also choose alike, which cannot be told one by one.
    result = gradcheck.torch.check(lambda x: (x * x - (1 + 2**-6)).relu().cumsum(0), x)
    expect(result, "inconclusive", "rounding")
