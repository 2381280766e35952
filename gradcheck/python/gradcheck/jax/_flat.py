"""A call as a function from a list of arrays to named floating-point arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gradcheck import _names
from gradcheck._containers import contents

FLOATS = (
    "float64",
    "float32",
    "float16",
    "bfloat16",
    "complex128",
    "complex64",
    "float8_e4m3fn",
    "float8_e5m2",
)
_INTEGERS = ("int64", "int32", "int16", "int8", "uint8", "bool")

Call = Callable[[Sequence[Array]], dict[str, Array]]


@dataclass(frozen=True)
class Leaf:
    name: str
    position: int | None
    array: Array

    @property
    def differentiable(self) -> bool:
        return is_inexact(self.array)


@dataclass(frozen=True)
class Flat:
    name: str
    leaves: Sequence[Leaf]
    call: Call
    bind: Callable[[Callable[..., Any]], Call]
    """Makes a reference take the same list."""
    is_derivative: bool = False
    backward_sources: Mapping[str, str] = field(default_factory=dict)
    rekeyed: Callable[[int], Call] | None = None
    """`call`, with a number folded into each random key among the arguments."""


def is_inexact(array: Any) -> bool:
    return (
        hasattr(array, "dtype")
        and hasattr(array, "shape")
        and jnp.issubdtype(array.dtype, jnp.inexact)
    )


def widened(array: Array) -> Array:
    """Needs x64."""
    if not is_inexact(array):
        return array
    return jnp.asarray(array, jnp.complex128 if jnp.iscomplexobj(array) else jnp.float64)


def of_call(fn: Callable[..., Any], args: Any, with_scalars: bool = False) -> Flat:
    """With `with_scalars`, Python's floats count as arrays."""
    if not callable(fn):
        raise TypeError(f"expected a function, got {fn!r}")
    arguments = tuple(args) if type(args) in (tuple, list) else (args,)
    names = _names.argument_names(fn, len(arguments))
    paths, structure = jax.tree.flatten_with_path(arguments)
    values = [value for _, value in paths]

    places, leaves = [], []
    for place, (path, value) in enumerate(paths):
        is_scalar = with_scalars and isinstance(value, float | complex)
        if not (is_scalar or isinstance(value, Array | np.ndarray | np.inexact)):
            continue
        position = path[0].idx
        name = names[position] + jax.tree_util.keystr(path[1:])
        if is_scalar or str(value.dtype) in FLOATS or _is_plain_integer(value):
            places.append(place)
            leaves.append(Leaf(name, position, jnp.asarray(value)))
        elif is_inexact(value):
            raise NotImplementedError(
                f"{name}: gradients of {value.dtype} arrays cannot be checked"
            )
    if not any(leaf.differentiable for leaf in leaves):
        raise ValueError(
            "expected at least one floating-point or complex array among the arguments"
        )

    def bind(function: Callable[..., Any], seed: int = 0) -> Call:
        def call(arrays: Sequence[Array]) -> dict[str, Array]:
            given = [jax.random.fold_in(x, seed) if seed and _is_key(x) else x for x in values]
            for place, array in zip(places, arrays, strict=True):
                given[place] = array
            return _named_outputs(function(*jax.tree.unflatten(structure, given)))

        return call

    sources = {
        _names.function_name(each.fun): source
        for each in [fn, *_names.variables_of(fn).values()]
        if isinstance(each, jax.custom_vjp | jax.custom_jvp) and (source := rule_source(each))
    }
    name = _names.function_name(fn)
    return Flat(name, leaves, bind(fn), bind, backward_sources=sources, rekeyed=partial(bind, fn))


def rule_source(op: Any) -> str | None:
    """Of a custom_vjp's or a custom_jvp's derivative."""
    return _names.source_of(getattr(op, "bwd", None) or getattr(op, "jvp", None))


def of_inexact(
    call: Call, arrays: Sequence[Array]
) -> tuple[Callable[..., list[Array]], list[Array]]:
    """The function of just the arrays that have derivatives, and those arrays."""

    def function(*inexact: Array) -> list[Array]:
        given = iter(inexact)
        return list(call([next(given) if is_inexact(x) else x for x in arrays]).values())

    return function, [x for x in arrays if is_inexact(x)]


def derivative_of(flat: Flat, mode: str, directions: dict[str, Array]) -> Flat:
    """The JVP or the VJP, as a function of the inputs and of the tangents or upstream gradients."""
    count = len(flat.leaves)
    kind = "tangent" if mode == "fwd" else "gradient"

    def call(arrays: Sequence[Array]) -> dict[str, Array]:
        function, primals = of_inexact(flat.call, arrays[:count])
        if mode == "fwd":
            results = jax.jvp(function, primals, list(arrays[count:]))[1]
        else:
            outputs, pull_back = jax.vjp(function, *primals)
            results = pull_back(
                [v.astype(y.dtype) for v, y in zip(arrays[count:], outputs, strict=True)]
            )
        return {f"{kind} {k}": result for k, result in enumerate(results)}

    leaves = [*flat.leaves, *(Leaf(name, None, array) for name, array in directions.items())]
    names = _names.distinct(leaf.name for leaf in leaves)
    leaves = [replace(leaf, name=name) for leaf, name in zip(leaves, names, strict=True)]
    return replace(
        flat,
        name=f"{kind} of {flat.name}",
        leaves=leaves,
        call=call,
        is_derivative=True,
        rekeyed=None,
    )


def _named_outputs(results: Any) -> dict[str, Array]:
    return {
        name: y
        for path, leaf in jax.tree.leaves_with_path(results)
        for name, y in contents(leaf, "output" + jax.tree_util.keystr(path))
        if is_inexact(y)
    }


def _is_key(value: Any) -> bool:
    return isinstance(value, Array) and (
        (value.shape == () and jnp.issubdtype(value.dtype, jax.dtypes.prng_key))
        or (value.shape == (2,) and value.dtype == jnp.uint32)
    )


def _is_plain_integer(value: Any) -> bool:
    """A NumPy one may be meant as static, and the engine holds integers as doubles."""
    return (
        isinstance(value, Array)
        and str(value.dtype) in _INTEGERS
        and bool((np.abs(np.asarray(value, float)) < 2**53).all())
    )
