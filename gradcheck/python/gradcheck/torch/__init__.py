"""Checks PyTorch functions and modules."""

from gradcheck.torch._audit import audit, replay
from gradcheck.torch._check import check
from gradcheck.torch._drop_in import gradcheck, gradgradcheck
from gradcheck.torch._op import Op

__all__ = ["Op", "audit", "check", "gradcheck", "gradgradcheck", "replay"]
