"""One run of the engine. request.cpp reads these fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from gradcheck._core import Domain
from gradcheck._kernels import Kernels
from gradcheck._options import Catalogue, Config


@dataclass(frozen=True)
class Input:
    name: str
    position: int | None
    """That of the argument that holds it."""
    array: Any
    """Contiguous, and on the host."""
    differentiable: bool
    domain: Domain | None = None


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
    catalogue: Catalogue | None
    has_jvp: bool
    may_be_flat: bool
    strided: Literal["none", "upstream", "all"]
    properties: Sequence[str]
    upstream: Sequence[Any] | None
    config: Config
    seed: int
