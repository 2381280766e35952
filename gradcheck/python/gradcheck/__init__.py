"""Tells whether a backward kernel is right. See gradcheck.torch and gradcheck.jax."""

import importlib
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from gradcheck._audit import Audit, OpResult
from gradcheck._core import Domain, FuzzDraw, __version__
from gradcheck._options import Catalogue, Config
from gradcheck._result import CheckFailed, Fault, PropertyResult, Result, WrongElement

if TYPE_CHECKING:
    from gradcheck import jax as jax
    from gradcheck import torch as torch
    from gradcheck import triton as triton

__all__ = [
    "Audit",
    "Catalogue",
    "CheckFailed",
    "Config",
    "Domain",
    "Fault",
    "FuzzDraw",
    "OpResult",
    "PropertyResult",
    "Result",
    "WrongElement",
    "__version__",
    "cmake_prefix_path",
]

cmake_prefix_path = str(Path(__file__).parent)
"""For find_package(gradcheck), to build a C++ plug-in for this package's command."""


def __getattr__(name: str) -> ModuleType:
    """Imports a framework only when its front is first used."""
    if name in ("torch", "jax", "triton"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
