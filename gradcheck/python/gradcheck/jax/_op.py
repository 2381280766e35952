"""gradcheck.jax.Op."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp

from gradcheck import _plugin
from gradcheck._options import Options
from gradcheck._result import Result
from gradcheck.jax import _host
from gradcheck.jax._check import check_with


def _find(device: str) -> Any:
    platform, _, index = device.partition(":")
    try:
        return jax.devices(platform)[int(index or 0)]
    except (RuntimeError, IndexError):
        return None


class Op(_plugin.Op):
    """A JAX function for the command to check and fuzz. It is called as `fn(*inputs, **attrs)`."""

    def _context(self, dtype: str) -> AbstractContextManager[Any]:
        context: AbstractContextManager[Any] = jax.enable_x64(
            jax.enable_x64.value or dtype in ("f64", "c128")
        )
        return context

    def _why_unavailable(self, device: str) -> str | None:
        return None if _find(device) else f"JAX finds no {device} device"

    def _tensor(self, array: Any, device: str, wants_gradient: bool) -> jax.Array:
        tensor: jax.Array = jax.device_put(_host.from_engine(array).copy(), _find(device))
        return tensor

    def _tiled(self, tile: jax.Array, outputs: Any) -> list[jax.Array]:
        return [
            jnp.resize(tile, y.shape).astype(y.dtype)
            for y in jax.tree.leaves(outputs)
            if isinstance(y, jax.Array) and jnp.issubdtype(y.dtype, jnp.inexact)
        ]

    def _run(self, fn: Callable[..., Any], inputs: Sequence[Any], options: Options) -> Result:
        return check_with(fn, tuple(inputs), options)
