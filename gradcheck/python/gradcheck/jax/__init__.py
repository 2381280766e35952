"""Checks JAX functions."""

from gradcheck.jax._check import check, check_grads

__all__ = ["check", "check_grads"]
