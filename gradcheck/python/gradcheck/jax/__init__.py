"""Checks JAX functions."""

from gradcheck.jax._audit import audit, replay
from gradcheck.jax._check import check, check_grads
from gradcheck.jax._op import Op

__all__ = ["Op", "audit", "check", "check_grads", "replay"]
