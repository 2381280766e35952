"""The JAX front with arrays on a GPU."""

from functools import partial

import jax
import jax.numpy as jnp
import pytest
from on_gpu import right_and_wrong

import gradcheck
from gradcheck.jax import check
from support import expect


def normal(*shape, dtype="float32", seed=0):
    x = jax.random.normal(jax.random.key(seed), shape, dtype)
    assert x.device.platform == "gpu"
    return x


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def scaled_gradient(factor, x):
    return x


scaled_gradient.defvjp(lambda factor, x: (x, None), lambda factor, _, g: (factor * g,))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(("preallocates", "engine"), [("false", " cuda "), ("true", " cpu ")])
@right_and_wrong
def test_the_engine_shares_the_gpu_if_it_can(
    monkeypatch, dtype, preallocates, engine, factor, verdict
):
    x = normal(64, 1000, dtype=dtype)
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", preallocates)
    expect(check(lambda x: jnp.tanh(scaled_gradient(factor, x)), x), verdict, engine)


@pytest.mark.parametrize("precision", [None, "highest"])
@right_and_wrong
def test_a_product_is_tf32_by_default(precision, factor, verdict):
    def product(a, b):
        return jnp.matmul(scaled_gradient(factor, a), b, precision=precision)

    result = check(product, (normal(128, 256), normal(256, 64, seed=1)))
    expect(result, verdict)
    assert ("computes in tf32" in str(result)) == (precision is None)


@pytest.mark.parametrize("implementation", ["xla", "cudnn"])
@right_and_wrong
def test_attention(implementation, factor, verdict):
    @jax.jit
    def attention(q, k, v):
        q = scaled_gradient(factor, q)
        return jax.nn.dot_product_attention(q, k, v, is_causal=True, implementation=implementation)

    def reference(q, k, v):
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / 8
        weights = jax.nn.softmax(scores, where=jnp.tri(128, dtype=bool))
        return jnp.einsum("bhqk,bkhd->bqhd", weights, v)

    heads = tuple(normal(2, 128, 2, 64, dtype="bfloat16", seed=seed) for seed in range(3))
    expect(check(attention, heads, reference=reference), verdict)


@right_and_wrong
def test_an_audit(factor, verdict):
    def loss(weight, x):
        return jnp.tanh(scaled_gradient(factor, x @ weight)).sum()

    found = gradcheck.jax.audit(loss, (normal(32, 16), normal(64, 32, seed=1)), out=None)
    assert [each.verdict for each in found.results] == [verdict]
    assert " cuda " in str(found.results[0])
