"""gradcheck.jax.audit."""

from functools import partial

import jax
import jax.numpy as jnp
import pytest

import gradcheck
from support import expect

audit = partial(gradcheck.jax.audit, out=None)
both = pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.05, "fail")])
X = jax.random.normal(jax.random.key(0), (6, 8))


def wave_with(factor):
    @partial(jax.custom_vjp, nondiff_argnums=[2])
    def wave(x, phase, rate):
        return jnp.sin(rate * x + phase)

    def backward(rate, saved, v):
        return factor * rate * v * jnp.cos(rate * saved[0] + saved[1]), None

    wave.defvjp(lambda x, phase, rate: (wave(x, phase, rate), (x, phase)), backward)
    return lambda x: wave(x, jnp.ones(8), 2.0)


def cube_with(factor):
    @jax.custom_jvp
    def cube(x):
        return x**3

    cube.defjvp(lambda xs, ts: (cube(xs[0]), factor * 3 * xs[0] ** 2 * ts[0]))
    return cube


def verdicts(found):
    return {each.op: each.verdict for each in found.results}


@both
def test_each_rule_is_checked_by_itself(factor, verdict):
    wave, cube = wave_with(factor), cube_with(1)
    found = audit(lambda x: jax.nn.relu(cube(wave(x))).sum(), X)
    assert verdicts(found) == {"wave": verdict, "cube": "pass"}
    assert all(each.source.startswith(__file__) for each in found.results)
    assert audit(cube_with(factor), X).verdict == verdict


@both
@pytest.mark.parametrize(
    "transform",
    [
        jax.jit,
        jax.vmap,
        jax.checkpoint,
        lambda f: lambda x: jax.lax.scan(lambda y, _: (f(y), None), x, length=30)[0],
        lambda f: jax.jit(jax.grad(lambda x: f(x).sum()), donate_argnums=0),
    ],
)
def test_transforms_and_caches_hide_no_rule(transform, factor, verdict):
    fn = transform(wave_with(factor))
    fn(jnp.copy(X))
    for _ in range(2):
        assert [(each.op, each.verdict) for each in audit(fn, X).results] == [("wave", verdict)]


def test_an_audit_that_checks_nothing_does_not_pass():
    expect(audit(jax.nn.relu, X), "inconclusive", "nothing was checked")
    assert verdicts(audit(jax.nn.relu, X, builtin=True)) == {"relu": "pass"}
    found = audit(lambda x: x * jax.lax.stop_gradient(cube_with(2)(x)), X)
    expect(found, "inconclusive", "no gradient reached it")


def test_a_failure_can_be_replayed(tmp_path):
    (result,) = audit(cube_with(1.05), X, out=tmp_path).results
    saved = result.test_file.with_suffix(".pkl")
    assert gradcheck.jax.replay(cube_with(1.05), saved).verdict == "fail"
    assert gradcheck.jax.replay(cube_with(1), saved).verdict == "pass"
