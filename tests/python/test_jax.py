"""gradcheck.jax.check, and check_grads beside the original."""

import dataclasses
import inspect

import jax
import jax.numpy as jnp
import jax.test_util
import numpy as np
import pytest
from jax.experimental import pallas

import gradcheck.jax
from gradcheck.jax import check
from support import expect

both = pytest.mark.parametrize("module", [jax.test_util, gradcheck.jax], ids=["original", "ours"])


def normal(*shape, dtype=jnp.float32):
    return jnp.asarray(np.random.default_rng(0).normal(size=shape), dtype)


def sine(factor=1.0, slope=jnp.cos):
    function = jax.custom_jvp(lambda x: jnp.sin(x))
    function.defjvps(lambda t, _, x: factor * t * slope(x))
    return function


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.125, "fail")])
def test_a_choice_that_is_made_on_rounded_values_is_the_one_to_judge(factor, verdict):
    def route(x, b):
        values, places = jax.lax.top_k(x + b, 8)
        values = values * factor + jax.lax.stop_gradient(values - values * factor)
        return jnp.put_along_axis(jnp.zeros_like(x), places, values, -1, inplace=False)

    x = normal(257, 64, dtype=jnp.bfloat16)
    result = check(route, (x[1:], x[0]))
    assert result.verdict == verdict, result
    assert "other choices" in str(result)


def wrong_at_second_order():
    return sine(slope=lambda x: 2 * jnp.cos(x) - jax.lax.stop_gradient(jnp.cos(x)))


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_a_scale_error_fails_in_each_dtype_and_x64_stays(dtype):
    with jax.enable_x64(dtype == "float64"):
        x = normal(8, 32, dtype=dtype)
        expect(check(sine(), x, modes=("rev", "fwd")), "pass", "ForwardMode: pass")
        expect(check(sine(1.02), x), "fail", "scaled")
        assert jnp.zeros(1).dtype == ("float64" if dtype == "float64" else "float32")


def test_pytrees_static_arguments_and_several_outputs():
    def function(params, x, indices, power, key):
        noise = jax.random.normal(key, x.shape, jnp.float32)
        return {
            "y": (x @ params["w"])[indices] ** power,
            "z": (sine(2)(params["b"]) + noise, x.argmax()),
        }

    arguments = (
        {"w": normal(4, 3), "b": normal(4)},
        normal(5, 4),
        jnp.array([0, 0, 2]),
        2,
        jax.random.key(0),
    )
    assert [
        fault.tensor for fault in check(jax.jit(function, static_argnums=3), arguments).faults
    ] == ["params['b']"]


def test_complex_gradients_follow_jax():
    z = normal(6) + 1j * normal(6)[::-1]
    expect(check(lambda z: (z * z, jnp.abs(z)), z, modes=("rev", "fwd")), "pass")
    square = jax.custom_vjp(lambda z: z * z)
    square.defvjp(lambda z: (z * z, z), lambda z, g: (2 * g * z.conj(),))
    expect(check(square, z), "fail")


def test_in_16_bits_the_f32_form_is_the_truth_if_there_is_no_f64_one():
    def refusing_f64(function):
        return lambda x: function(x) if x.dtype != jnp.float64 else 1 / 0

    x = normal(8, 64).astype(jnp.bfloat16)
    expect(check(refusing_f64(sine()), x), "pass", "so the truth is the function in f32")
    expect(check(refusing_f64(sine(1.05)), x), "fail", "scaled by 1.0")


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.05, "fail")])
def test_pallas_kernels_in_interpret_mode(dtype, factor, verdict):
    def launch(function, *arrays):
        def kernel(*blocks):
            blocks[-1][...] = function(*(each[...] for each in blocks[:-1]))

        rows, like = pallas.BlockSpec((8, 128), lambda i: (i, 0)), arrays[0]
        return pallas.pallas_call(
            kernel,
            jax.ShapeDtypeStruct(like.shape, like.dtype),
            grid=(2,),
            in_specs=[rows] * len(arrays),
            out_specs=rows,
            interpret=True,
        )(*arrays)

    tiled_sine = jax.custom_vjp(lambda x: launch(jnp.sin, x))
    tiled_sine.defvjp(
        lambda x: (tiled_sine(x), x),
        lambda x, v: (launch(lambda x, v: factor * v * jnp.cos(x), x, v),),
    )
    expect(check(tiled_sine, normal(16, 128).astype(dtype)), verdict)


def test_references_and_the_kernel_alone():
    def f32_only(function):
        return lambda x: function(jax.lax.add(x, np.float32(0)))

    x = normal(8, 16)
    for reference in (None, jnp.sin, np.sin, "sin"):
        expect(
            check(f32_only(sine()), x, reference),
            "pass",
            "" if reference else "does not run in f64",
        )
        expect(check(f32_only(sine(1.01)), x, reference), "fail")


def test_draws_that_differ_in_f64():
    def dropout(x):
        return x * jax.random.bernoulli(jax.random.key(0), 0.5, x.shape)

    expect(check(dropout, normal(64)), "pass", "other random numbers")
    expect(check(lambda x: dropout(sine(1.05)(x)), normal(64)), "fail")


def test_forward_mode_of_a_loop_that_has_no_reverse():
    def function(x):
        return jax.lax.while_loop(
            lambda state: state[0] < 3, lambda state: (state[0] + 1, jnp.sin(state[1])), (0, x)
        )[1]

    expect(check(jax.jit(function), normal(9), modes=("fwd",)), "pass")
    expect(check(function, normal(9)), "error", "while_loop")


@pytest.mark.parametrize("modes", [("rev",), ("fwd",), ("rev", "fwd")])
def test_second_order(modes):
    expect(check(sine(), normal(9), order=2, modes=modes), "pass")
    expect(check(wrong_at_second_order(), normal(9), order=2, modes=modes), "fail")


def test_a_stopped_gradient_and_donated_arguments():
    x = normal(9)
    expect(check(lambda x: jax.lax.stop_gradient(jnp.sin(x)), x), "fail", "all zero")
    expect(check(jax.jit(jnp.sin, donate_argnums=0), x), "pass")
    assert (x == normal(9)).all()


def test_the_signature_is_the_originals():
    def described(module):
        return [
            (p.name, p.default) for p in inspect.signature(module.check_grads).parameters.values()
        ]

    assert described(gradcheck.jax) == described(jax.test_util)


@both
def test_check_grads(module):
    x = normal(9)
    assert (
        module.check_grads(lambda a, b: jnp.sin(a) * b, (x, 2.0), 2, atol=0.05, rtol=0.05) is None
    )
    module.check_grads(wrong_at_second_order(), (x,), 1)
    module.check_grads(sine(1.02), (np.asarray(x),), 1, ["rev"], rtol=0.1, eps=1e-2)
    for function, order in ((sine(1.5), 1), (wrong_at_second_order(), 2)):
        with pytest.raises(AssertionError):
            module.check_grads(function, (x,), order)
    with pytest.raises(ZeroDivisionError):
        module.check_grads(lambda x: 1 / 0, (x,), 1)


def test_check_grads_refuses_and_does_not_pass_the_undecided():
    with pytest.raises(NotImplementedError, match="lin"):
        gradcheck.jax.check_grads(jnp.sin, (1.0,), 1, ("lin",))
    with pytest.raises(AssertionError, match="inconclusive"):
        gradcheck.jax.check_grads(jnp.log, (jnp.array([0.0, 1]),), 1, ("rev",))


@pytest.mark.parametrize("kind", ["float32", "float64", "only float32", "only bfloat16"])
@pytest.mark.parametrize("mode", ["rev", "fwd"])
def test_a_rule_must_give_the_functions_own_outputs(mode, kind):
    dtype = kind.split()[-1]

    def with_rule(factor):
        def plain(x):
            assert x.dtype == dtype or not kind.startswith("only")
            return jnp.sin(x)

        def other(x):
            return factor * 2 * plain(x / 2) * jnp.cos(x / 2)

        if mode == "rev":
            function = jax.custom_vjp(plain)
            function.defvjp(lambda x: (other(x), x), lambda x, g: (g * jnp.cos(x),))
        else:
            function = jax.custom_jvp(plain)
            function.defjvp(lambda x, t: (other(*x), t[0] * jnp.cos(*x)))
        return function

    with jax.enable_x64(dtype == "float64"):
        x = normal(32, dtype=dtype)
        assert check(with_rule(1), x, modes=(mode,)).verdict in ("pass", "inconclusive")
        expect(check(with_rule(1.1), x, modes=(mode,)), "fail", "value of output")
        with pytest.raises(AssertionError, match="value of output"):
            gradcheck.jax.check_grads(with_rule(1.1), (x,), 1, [mode])
        if dtype == kind:
            gradcheck.jax.check_grads(with_rule(1), (x,), 1, [mode])


def test_a_rule_whose_outputs_cannot_be_judged_does_not_pass():
    def with_rule(offset):
        function = jax.custom_vjp(jnp.sin)
        function.defvjp(lambda x: (jnp.sin(x) + offset, x), lambda x, g: (g * jnp.cos(x),))
        return function

    x = normal(32) + 3e5
    expect(check(with_rule(0), x), "pass")
    result = check(with_rule(0.25), x, reference=lambda x: np.sin(x) + 0.25)
    expect(result, "inconclusive", "may not be the function's")


@both
def test_a_tolerance_that_is_left_out_keeps_its_default(module):
    module.check_grads(lambda x: jax.nn.softmax(x).sum(), (normal(8),), 1, rtol=1e-2)
    with pytest.raises(AssertionError):
        module.check_grads(sine(2), (normal(8),), 1, rtol=1e-2)


def test_outputs_in_a_dataclass_count():
    holder = dataclasses.make_dataclass("Holder", ["y"])
    expect(check(lambda x: (x, holder(sine()(x))), normal(8)), "pass")
    expect(check(lambda x: (x, holder(sine(2)(x))), normal(8)), "fail")


@both
def test_tolerances_by_dtype_and_a_step_of_zero(module):
    x = normal(8)
    module.check_grads(sine(1.02), (x,), 1, rtol={np.dtype("float32"): 0.1})
    module.check_grads(sine(), (x,), 1, eps=0)
    for keywords in ({"rtol": {np.dtype("float16"): 9.0}}, {"atol": {}}, {"eps": 0}):
        with pytest.raises(AssertionError):
            module.check_grads(sine(1.5), (x,), 1, **keywords)


@pytest.mark.parametrize(("power", "verdict"), [(1, "pass"), (0, "fail")])
@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float32])
def test_casts_to_f32_are_widened(dtype, power, verdict):
    @jax.custom_vjp
    def gelu(x):
        return jax.nn.gelu(x.astype(jnp.float32), approximate=False).astype(x.dtype)

    def backward(x, upstream):
        x, normal_law = x.astype(jnp.float32), jax.scipy.stats.norm
        return ((upstream * (normal_law.cdf(x) + x**power * normal_law.pdf(x))).astype(dtype),)

    gelu.defvjp(lambda x: (gelu(x), x), backward)
    result = check(gelu, normal(32, 256).astype(dtype))
    expect(result, verdict)
    assert dtype == jnp.bfloat16 or verdict == "fail" or result.resolution < 5e-5
