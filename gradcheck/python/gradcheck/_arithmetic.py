"""The precision that a framework's settings give a function."""

import os
from collections.abc import Iterable
from typing import NamedTuple

_FROM_FINEST = ("f32", "tf32", "f16", "bf16")


class Arithmetic(NamedTuple):
    name: str
    """As Config takes it."""
    cause: str
    """The setting, for the report."""


def coarsest(found: Iterable[Arithmetic | None]) -> Arithmetic | None:
    return max(filter(None, found), key=lambda each: _FROM_FINEST.index(each.name), default=None)


def has_tf32(compute_capability: int) -> bool:
    """For NVIDIA's libraries, on a GPU of this major version."""
    return compute_capability >= 8 and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
