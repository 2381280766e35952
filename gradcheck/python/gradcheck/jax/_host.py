"""Arrays to and from the engine on the host, through NumPy: JAX may have no CPU platform."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from gradcheck import _core


def for_engine(array: Any) -> Any:
    values = np.asarray(array, order="C")
    return (
        _core.reinterpreted(values.view(np.int16), "bf16")
        if values.dtype == jnp.bfloat16
        else values
    )


def from_engine(array: Any) -> Any:
    if _core.dtype_of(array) == "bf16":
        return np.from_dlpack(_core.reinterpreted(array, "i16")).view(jnp.bfloat16)
    return np.from_dlpack(array)
