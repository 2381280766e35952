"""Checks PyTorch functions and modules."""

from gradcheck.torch._check import check
from gradcheck.torch._drop_in import gradcheck, gradgradcheck

__all__ = ["check", "gradcheck", "gradgradcheck"]
