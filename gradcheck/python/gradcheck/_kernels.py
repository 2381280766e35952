"""What the engine calls. It passes DLPack arrays, and takes contiguous ones or None for zeros.

Complex gradients are in PyTorch's convention.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from gradcheck._core import Perturber

Arrays: TypeAlias = Sequence[Any]


def is_out_of_memory(exception: BaseException) -> bool:
    """That says nothing of the function, or of its domain. XLA's error has no type of its own."""
    phrases = ("resource_exhausted", "out of memory", "can't allocate memory", "_alloc_failed")
    text = str(exception).lower()
    return (
        isinstance(exception, MemoryError)
        or type(exception).__name__ == "OutOfMemoryError"
        or any(phrase in text for phrase in phrases)
    )


class Kernels(ABC):
    has_backward = True
    is_f64_inside = False
    """It is known to round no more than f64 does."""
    has_same_draws = False
    """It is known to get the random numbers that the function draws in its own dtype."""
    removed_cast: str | None = None
    """The narrowest dtype that the function would have cast to."""
    seed = 0
    """Of the next forward pass and its backward pass. With 0, they draw as in any other run."""
    keeps_forward_draws = False
    """The truth has those too, as it has a dropout's mask, so the seed is the backward pass's."""
    held_at: Callable[[Arrays], "Kernels"]
    """Of a surrogate: the same, whose detached values stay as they are at these inputs."""

    def __init__(self) -> None:
        self.refusal: Exception | None = None
        """The first exception that evaluate() took for the edge of the function's domain."""

    def evaluate(self, inputs: Arrays) -> Arrays | None:
        """The outputs at moved inputs, or None if the function refuses just those."""
        try:
            return self.outputs_at(inputs)
        except Exception as refusal:
            if is_out_of_memory(refusal):
                raise
            self.outputs_at(None)
            try:
                self.outputs_at(inputs)
            except Exception:
                self.refusal = self.refusal or refusal
                return None
            raise

    def take_stray_accesses(self) -> list[str]:
        """The loads and stores out of bounds that an interpreter saw in the last pass, in words."""
        return []

    @abstractmethod
    def outputs_at(self, inputs: Arrays | None) -> Arrays:
        """With None, at the caller's own inputs."""

    @abstractmethod
    def forward(self, inputs: Arrays, perturber: Perturber | None) -> tuple[Arrays, Any]:
        """The outputs, and a state for backward(). A perturber gets each value that is rounded."""

    @abstractmethod
    def backward(self, state: Any, upstream: Arrays, wanted: Sequence[bool]) -> Arrays: ...

    @abstractmethod
    def jvp(self, inputs: Arrays, tangents: Arrays, perturber: Perturber | None) -> Arrays: ...

    @abstractmethod
    def double_backward(
        self, inputs: Arrays, upstream: Arrays, cotangents: Arrays, perturber: Perturber | None
    ) -> tuple[Arrays, Arrays]:
        """The gradients of sum(cotangents * gradients), for the inputs and for `upstream`."""
