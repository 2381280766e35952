"""Runs Triton kernels without a GPU, for gradcheck.torch to check."""

from gradcheck.triton._install import use_interpreter

__all__ = ["use_interpreter"]
