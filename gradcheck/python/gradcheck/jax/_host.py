"""Arrays to and from the engine on the host, through NumPy: JAX may have no CPU platform."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from gradcheck import _core

# NumPy's DLPack has none of these, so they pass as integers of their width.
_AS_INTEGERS = {
    "bf16": (jnp.bfloat16, "int16"),
    "f8_e4m3": (jnp.float8_e4m3fn, "int8"),
    "f8_e5m2": (jnp.float8_e5m2, "int8"),
}


def for_engine(array: Any) -> Any:
    values = np.asarray(array, order="C")
    for name, (dtype, integer) in _AS_INTEGERS.items():
        if values.dtype == dtype:
            return _core.reinterpreted(values.view(integer), name)
    return values


def from_engine(array: Any) -> Any:
    if (name := _core.dtype_of(array)) not in _AS_INTEGERS:
        return np.from_dlpack(array)
    dtype, integer = _AS_INTEGERS[name]
    return np.from_dlpack(_core.reinterpreted(array, integer)).view(dtype)
