"""One run of the engine. request.cpp reads these fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from gradcheck._core import Domain
from gradcheck._kernels import Kernels
from gradcheck._options import Catalogue, Config

Strided: TypeAlias = Literal["none", "upstream", "aligned", "all"]
"""Which tensors get other layouts. "aligned" is all of them, but none at an odd address."""


@dataclass(frozen=True)
class Input:
    name: str
    position: int | None
    """That of the argument that holds it."""
    array: Any
    """Contiguous, and on the host."""
    differentiable: bool
    domain: Domain | None = None
    is_reached: bool = False
    """The caller did not pass it: the backward pass led to it."""


@dataclass(frozen=True)
class Output:
    name: str
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class Request:
    name: str
    device: str
    inputs: Sequence[Input]
    outputs: Sequence[Output]
    kernels: Kernels
    precise: Kernels | None
    """The reference in f64, or the function itself on widened inputs."""
    surrogate: Kernels | None
    catalogue: Catalogue | None
    has_jvp: bool
    may_be_flat: bool
    has_passed: bool
    strided: Strided
    properties: Sequence[str]
    upstream: Sequence[Any] | None
    config: Config
    seed: int
