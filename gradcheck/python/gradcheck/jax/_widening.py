"""Keeps a function in f64, although it casts to f32 or 16 bits, as most narrow kernels do."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend import core

from gradcheck.jax._flat import Call, is_inexact, of_inexact, widened

_WIDER = {
    "float32": jnp.float64,
    "float16": jnp.float64,
    "bfloat16": jnp.float64,
    "complex64": jnp.complex128,
}
_CALLS = {"jit": "jaxpr", "custom_vjp_call": "call_jaxpr", "custom_jvp_call": "call_jaxpr"}
_DTYPE_PARAMETERS = ("new_dtype", "dtype", "preferred_element_type")
# Their results depend on the dtype's bits, and not only on the values.
_BITWISE = ("bitcast_convert_type", "nextafter", "reduce_precision")


def without_casts(call: Call, arrays: Sequence[Array]) -> Call:
    """For f64 arrays. Its results come in `call`'s order, under other names. Custom derivative
    rules are left out, and a loop, a callback or a Pallas kernel keeps its own dtypes."""
    function, primals = of_inexact(call, arrays)
    closed = jax.make_jaxpr(function)(*primals)
    run = jax.jit(lambda *moved: _evaluate(closed, moved))
    return lambda moved: {str(k): y for k, y in enumerate(run(*filter(is_inexact, moved)))}


def _evaluate(closed: Any, inputs: Sequence[Any]) -> list[Any]:
    jaxpr = closed.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *inputs], strict=True))

    def read(atom: Any) -> Any:
        is_literal = isinstance(atom, core.Literal)
        return widened(jnp.asarray(atom.val, atom.aval.dtype) if is_literal else values[atom])

    for equation in jaxpr.eqns:
        results = _apply(jaxpr, equation, [read(atom) for atom in equation.invars])
        values.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _apply(jaxpr: Any, equation: Any, operands: Sequence[Any]) -> Any:
    primitive, parameters = equation.primitive, equation.params
    if primitive.name in _CALLS:
        return _evaluate(parameters[_CALLS[primitive.name]], operands)
    has_program = any(core.jaxprs_in_params(parameters))
    if has_program or primitive.name in _BITWISE or not hasattr(jax.lax, f"{primitive.name}_p"):
        given = zip(operands, equation.invars, strict=True)
        return alone(jaxpr, equation)(
            *(x.astype(atom.aval.dtype) if is_inexact(x) else x for x, atom in given)
        )
    wider = {
        name: jnp.dtype(_WIDER[str(dtype)])
        for name in _DTYPE_PARAMETERS
        if str(dtype := parameters.get(name)) in _WIDER
    }
    results = primitive.bind(*operands, **parameters | wider)
    return results if primitive.multiple_results else [results]


def alone(jaxpr: Any, equation: Any) -> Any:
    """One equation of a program, as a function of its operands."""
    variables = [core.Var(atom.aval) for atom in equation.invars]
    program = jaxpr.replace(
        constvars=[],
        invars=variables,
        outvars=equation.outvars,
        eqns=[equation.replace(invars=variables)],
        debug_info=jaxpr.debug_info._replace(arg_names=None, result_paths=None),
    )
    return core.jaxpr_as_fun(core.ClosedJaxpr(program, []))
