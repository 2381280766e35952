"""Gives a function in f64 the discrete choices that it makes in its own dtype.

A top-k, an argmax or a mask that is taken of rounded values may come out otherwise in f64. The
gradient to judge is that of the choice which was made.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gradcheck.torch._watching import Watching, named_arguments, tensors_in

_aten = torch.ops.aten
_GIVES_CHOICE = {
    _aten.argmax,
    _aten.argmin,
    _aten.gt,
    _aten.ge,
    _aten.lt,
    _aten.le,
    _aten.eq,
    _aten.ne,
}
_GIVES_VALUES_TOO = {
    _aten.topk,
    _aten.sort,
    _aten.max,
    _aten.min,
    _aten.kthvalue,
    _aten.median,
    _aten.cummax,
    _aten.cummin,
}
# Relative to an element, or to a typical one: under half a step of bf16, and over a probe's moves.
_NEARBY = 2.0**-10


@dataclass(frozen=True)
class Choice:
    operator: Any
    made: Tensor

    def fits(self, other: "Choice") -> bool:
        return self.operator is other.operator and self.made.shape == other.made.shape


class Choosing(Watching):
    """For one call. Notes each choice, and then puts in its place the next of `to_follow`."""

    def __init__(self, to_follow: Sequence[Choice] = ()) -> None:
        super().__init__()
        self.own: list[Choice] = []
        self._to_follow = to_follow

    def see(
        self, func: Any, args: Sequence[Any], kwargs: dict[str, Any], run: Callable[[], Any]
    ) -> Any:
        result = run()
        has_values = func.overloadpacket in _GIVES_VALUES_TOO and isinstance(result, tuple)
        if not (has_values or func.overloadpacket in _GIVES_CHOICE):
            return result
        if not any(x.is_floating_point() and x.dim() > 0 for x in tensors_in(args)):
            return result
        made = result[1] if has_values else result
        self.own.append(Choice(func, made.clone()))
        wanted = self._to_follow[len(self.own) - 1 : len(self.own)]
        if wanted and wanted[0].fits(self.own[-1]):
            made.copy_(wanted[0].made)
            if has_values:
                axis = named_arguments(func, args, kwargs).get("dim", -1)
                places = made if made.dim() == args[0].dim() else made.unsqueeze(axis)
                result[0].copy_(args[0].gather(axis, places).view(made.shape))
        return result


def differ(narrow: Sequence[Choice], wide: Sequence[Choice]) -> bool:
    """Whether they are the same choices, with other outcomes."""
    return (
        len(narrow) == len(wide)
        and all(map(Choice.fits, narrow, wide))
        and not all(torch.equal(a.made, b.made) for a, b in zip(narrow, wide, strict=True))
    )


def is_nearby(moved: Tensor, original: Tensor) -> bool:
    """Whether an input is the caller's but for a probe's step."""
    original = original.detach().to(moved)
    if not moved.is_floating_point():
        return torch.equal(moved, original)
    typical = float(original.nan_to_num(0, 0, 0).abs().mean()) or 1.0
    return torch.allclose(moved, original, _NEARBY, _NEARBY * typical, equal_nan=True)
