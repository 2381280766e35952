"""For an op that adds a weight's gradient to a buffer, such as `weight.main_grad`."""

import weakref
from collections import deque
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

# Megatron's mark that the gradient which the op returns is only a placeholder.
_PLACEHOLDER = "grad_added_to_main_grad"


class Buffers:
    """Gives one argument its attributes, and makes what is added to them its gradient."""

    def __init__(self, attributes: Mapping[str, Any]) -> None:
        self._attributes = attributes
        self.was_written = False
        # The graph must not hold them, or it would never be freed. A few passes may be under way.
        self._recent: deque[Tensor] = deque(maxlen=4)

    def attached_to(self, x: Tensor, collects: bool) -> Tensor:
        if collects:
            self._recent.append(x := _Collecting.apply(x, self))  # type: ignore[no-untyped-call]
            if x.grad_fn is not None:
                vars(x.grad_fn)["weight"] = weakref.ref(x)
        for name, value in self._attributes.items():
            if _is_buffer(value):
                is_own_dtype = name == "grad" or x.dtype == torch.float64
                value = x.new_zeros(x.shape, dtype=x.dtype if is_own_dtype else value.dtype)
            if name != "grad" or collects:
                setattr(x, name, False if name == _PLACEHOLDER else value)
        return x

    def gradient(self, weight: Tensor, returned: Tensor | None) -> Tensor | None:
        names = [name for name, value in self._attributes.items() if _is_buffer(value)]
        buffers = [
            getattr(weight, name) for name in dict.fromkeys([*names, "grad"]) if "grad" in name
        ]
        added = [each for each in buffers if each is not None and each.any()]
        self.was_written |= bool(added)
        if returned is not None and not getattr(weight, _PLACEHOLDER, False):
            added.append(returned)
        return sum(added[1:], added[0]) if added else None


class _Collecting(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, buffers: Buffers) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.buffers = buffers
        return x.clone()

    @staticmethod
    def backward(ctx: Any, returned: Tensor | None) -> tuple[Tensor | None, None]:
        return ctx.buffers.gradient(ctx.weight(), returned), None


def _is_buffer(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_meta
