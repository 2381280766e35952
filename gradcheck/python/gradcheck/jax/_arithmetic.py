"""Reads from a JAX program where its products are coarser than its arrays say."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core

from gradcheck._arithmetic import Arithmetic, has_tf32

_PRODUCTS = ("dot_general", "ragged_dot_general", "conv_general_dilated")
# An algorithm of several passes is nearly as precise as f32, but for three of bf16.
_OF_ALGORITHMS = {
    "TF32_TF32_F32": "tf32",
    "BF16_BF16_F32_X3": "tf32",
    "F16_F16_F32": "f16",
    "F16_F16_F16": "f16",
    "BF16_BF16_F32": "bf16",
    "BF16_BF16_BF16": "bf16",
}


def of_products(jaxpr: Any, device: Any) -> Iterator[Arithmetic]:
    for equation in jaxpr.eqns:
        for inner in core.jaxprs_in_params(equation.params):
            yield from of_products(inner, device)
        is_product = equation.primitive.name in _PRODUCTS
        if is_product and any(
            x.aval.dtype in (jnp.float32, jnp.complex64) for x in equation.invars
        ):
            given = equation.params["precision"] or jax.lax.Precision.DEFAULT
            for precision in given if isinstance(given, tuple) else [given]:
                if name := _of_precision(getattr(precision, "name", ""), device):
                    cause = f"a {equation.primitive.name} has the precision {precision.name}"
                    yield Arithmetic(name, f"{cause} on the {device.platform.upper()}")


def _of_precision(name: str, device: Any) -> str | None:
    if name in _OF_ALGORITHMS:
        return _OF_ALGORITHMS[name]
    if device.platform == "tpu":
        return {"DEFAULT": "bf16", "HIGH": "tf32"}.get(name)
    major = str(getattr(device, "compute_capability", "")).partition(".")[0]
    is_tf32 = device.platform == "gpu" and major.isdigit() and has_tf32(int(major))
    return "tf32" if is_tf32 and name in ("DEFAULT", "HIGH") else None
