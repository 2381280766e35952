"""What the engine calls. It passes DLPack arrays, and takes contiguous ones or None for zeros.

Complex gradients are in PyTorch's convention.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeAlias

from gradcheck._core import Shaker

Arrays: TypeAlias = Sequence[Any]


class Kernels(ABC):
    has_backward = True
    is_f64_inside = False
    """It is known to round no more than f64 does."""
    removed_cast: str | None = None
    """The narrowest dtype that the function would have cast to."""

    def __init__(self) -> None:
        self.refusal: Exception | None = None
        """The first exception that evaluate() took for the edge of the function's domain."""

    def evaluate(self, inputs: Arrays) -> Arrays | None:
        """The outputs at moved inputs, or None if the function refuses just those."""
        try:
            return self.outputs_at(inputs)
        except Exception as refusal:
            self.outputs_at(None)
            try:
                self.outputs_at(inputs)
            except Exception:
                self.refusal = self.refusal or refusal
                return None
            raise

    @abstractmethod
    def outputs_at(self, inputs: Arrays | None) -> Arrays:
        """With None, at the caller's own inputs."""

    @abstractmethod
    def forward(self, inputs: Arrays, shaker: Shaker | None) -> tuple[Arrays, Any]:
        """The outputs, and a state for backward(). A shaker gets each value that is rounded."""

    @abstractmethod
    def backward(self, state: Any, upstream: Arrays, wanted: Sequence[bool]) -> Arrays: ...

    @abstractmethod
    def jvp(self, inputs: Arrays, tangents: Arrays, shaker: Shaker | None) -> Arrays: ...

    @abstractmethod
    def double_backward(
        self, inputs: Arrays, upstream: Arrays, cotangents: Arrays, shaker: Shaker | None
    ) -> tuple[Arrays, Arrays]:
        """The gradients of sum(cotangents * gradients), for the inputs and for `upstream`."""
