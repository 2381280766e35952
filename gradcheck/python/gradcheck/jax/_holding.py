"""Holds each stop_gradient of a surrogate at its value at one point."""

from collections.abc import Sequence

import jax
from jax import Array
from jax.extend import core

from gradcheck.jax._flat import Call, is_inexact, of_inexact


def held_at(call: Call, arrays: Sequence[Array]) -> Call:
    """Its results come in `call`'s order, under other names."""
    function, primals = of_inexact(call, arrays)
    # That inlines calls and unrolls scans.
    with jax.disable_jit():
        closed = jax.make_jaxpr(function)(*primals)
    stops: list[core.JaxprEqn] = []
    others: list[core.JaxprEqn] = []
    for equation in closed.jaxpr.eqns:
        name = equation.primitive.name
        if not name.startswith("custom_") and "stop_gradient" in str(equation.params):
            raise NotImplementedError(f"a surrogate's stop_gradient cannot be held inside {name}")
        (stops if name == "stop_gradient" else others).append(equation)
    held = [variable for equation in stops for variable in equation.outvars]
    unnamed = closed.jaxpr.debug_info._replace(arg_names=None, result_paths=None)
    noting = closed.jaxpr.replace(outvars=held, debug_info=unnamed)
    values = core.jaxpr_as_fun(core.ClosedJaxpr(noting, closed.consts))(*primals)
    holding = closed.jaxpr.replace(constvars=[*closed.jaxpr.constvars, *held], eqns=others)
    run = core.jaxpr_as_fun(core.ClosedJaxpr(holding, [*closed.consts, *values]))
    return lambda moved: {str(k): y for k, y in enumerate(run(*filter(is_inexact, moved)))}
