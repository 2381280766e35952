"""The examples of docs/python.md."""

import jax
import jax.numpy as jnp
import torch

import gradcheck


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return torch.nn.functional.silu(x)

    @staticmethod
    def backward(ctx, upstream):
        x = ctx.saved_tensors[0].float()
        return (upstream * x.sigmoid() * (1 + x * (1 - x.sigmoid()))).to(upstream.dtype)


def test_swish():
    x = torch.randn(64, 4096, dtype=torch.bfloat16, generator=torch.Generator().manual_seed(0))
    assert gradcheck.torch.check(Swish.apply, x).verdict == "pass"


@jax.custom_vjp
def cube(x):
    return x**3


cube.defvjp(lambda x: (x**3, x), lambda x, upstream: (3 * x**2 * upstream,))


def test_cube():
    x = jax.random.normal(jax.random.key(0), (64, 4096), jnp.bfloat16)
    gradcheck.jax.check(cube, x).require_pass()


def test_keywords():
    torch.manual_seed(0)
    x, weight = torch.randn(8, 16), torch.randn(16)
    gradcheck.torch.check(torch.nn.functional.layer_norm, (x, (16,), weight)).require_pass()
    gradcheck.torch.check(torch.nn.Linear(16, 4), x).require_pass()

    gradcheck.torch.check(torch.sqrt, x.abs(), domains="positive").require_pass()
    gradcheck.torch.check(torch.tanh, x, order=2, modes=("rev", "fwd")).require_pass()
    gradcheck.torch.check(Swish.apply, x, overwrites="upstream").require_pass()

    gradcheck.torch.check(Swish.apply, x, reference=lambda x: x * x.sigmoid()).require_pass()


def test_dense():
    def dense(params, x):
        return jnp.tanh(x @ params["w"] + params["b"])

    w, x = jax.random.normal(jax.random.key(0), (2, 8, 8)) / 2
    gradcheck.jax.check(
        dense, ({"w": w, "b": jnp.zeros(8)}, x), modes=("rev", "fwd")
    ).require_pass()


def test_replacements():
    x = torch.linspace(-2, 2, 9, requires_grad=True)
    gradcheck.torch.gradcheck(Swish.apply, (x,))  # for torch.autograd.gradcheck
    gradcheck.torch.gradgradcheck(torch.tanh, (x,))  # for torch.autograd.gradgradcheck
    gradcheck.jax.check_grads(jnp.tanh, (jnp.ones(3),), order=2)  # for jax.test_util.check_grads
