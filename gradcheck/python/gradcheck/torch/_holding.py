"""Holds what a surrogate detaches at its value at one point, while differences move the inputs."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from gradcheck._kernels import Arrays
from gradcheck.torch._kernels import TorchKernels

_DETACHES = (
    Tensor.detach,
    Tensor.detach_,
    torch.detach,
    Tensor.data.__get__,  # type: ignore[attr-defined]
    Tensor.item,
    Tensor.__float__,
)


class Holding(TorchFunctionMode):
    """For one call. Notes each detached value, or puts in its place the next of `held`."""

    def __init__(self, held: Sequence[Any] | None = None) -> None:
        super().__init__()
        self.noted: list[Any] = []
        self._held = None if held is None else iter(held)

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **kwargs or {})
        # The forward pass of an autograd.Function is under no_grad too, but alone has no tangents.
        is_under_no_grad = not torch.is_grad_enabled() and torch._C._is_fwd_grad_enabled()
        if func not in _DETACHES and not is_under_no_grad:
            return result
        return pytree.tree_map(lambda value: self._hold(value, args), result)

    def _hold(self, value: Any, args: Sequence[Any]) -> Any:
        if not isinstance(value, Tensor | float):
            return value
        if self._held is None:
            self.noted.append(value.detach().clone() if isinstance(value, Tensor) else value)
            return value
        held = next(self._held, None)
        if type(held) is float and isinstance(value, float):
            return held
        if not (
            isinstance(held, Tensor) and isinstance(value, Tensor) and held.shape == value.shape
        ):
            raise RuntimeError("the surrogate detaches other values at nearby inputs")
        is_in_place = bool(args) and value is args[0] and not value.requires_grad
        return value.copy_(held) if is_in_place else held.to(value.dtype, copy=True)


def hold(
    surrogate: TorchKernels, anew: Callable[[], TorchKernels], narrow: TorchKernels | None
) -> None:
    """Gives a surrogate in f64 its `held_at`. The values are its `narrow` form's, if given."""
    noter = narrow or anew()
    noter.is_reference = narrow is None

    def noted_at(inputs: Arrays | None) -> list[Any]:
        noting = Holding()
        noter.mode_at = lambda _: noting
        noter.outputs_at(inputs)
        return noting.noted

    def held_at(inputs: Arrays) -> TorchKernels:
        held, noted = anew(), noted_at(inputs)
        held.is_reference, held.mode_at = True, lambda _: Holding(noted)
        return held

    surrogate.held_at = held_at
    if narrow:
        surrogate.mode_at = lambda inputs: Holding(noted_at(inputs))
