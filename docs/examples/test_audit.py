"""The examples of docs/audit.md."""

import jax
import jax.numpy as jnp
import torch
from test_python import Swish

import gradcheck


class Layer(torch.nn.Linear):
    def forward(self, x):
        return Swish.apply(super().forward(x))


torch.manual_seed(0)
model, batch = torch.nn.Sequential(Layer(8, 8), Layer(8, 8)), torch.randn(4, 8)


def test_a_step():
    audit = gradcheck.torch.audit(lambda: model(batch).square().mean().backward())
    print(audit)
    audit.require_pass()


def test_a_block():
    with gradcheck.torch.audit() as audit:
        model(batch).square().mean().backward()
    assert audit.results[0].op == "Swish"


@jax.custom_jvp
def cube(x):
    return x**3


cube.defjvp(lambda xs, ts: (cube(*xs), 3 * xs[0] ** 2 * ts[0]))


def test_jax():
    def loss(params, x):
        return cube(x @ params).mean()

    params, x = jnp.linspace(-1, 1, 32).reshape(2, 4, 4)
    gradcheck.jax.audit(loss, (params, x)).require_pass()
