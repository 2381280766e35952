"""Gives a function in f64 the random numbers that it drew in its own dtype.

It may run other operators there, as attention does, so a draw is matched by its kind and its shape.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from gradcheck.torch._state import RandomState, State
from gradcheck.torch._watching import Watching, named_arguments

_aten = torch.ops.aten
_MASK = "mask"


class OtherDraws(RuntimeError):
    pass


@dataclass(frozen=True)
class Draw:
    kind: str
    values: Callable[[], Tensor] | None
    """None for an operator that both draws and computes, which is left to draw anew."""


def _kind_of(func: Any) -> str:
    is_mask = func.overloadpacket in (_aten.native_dropout, _aten.bernoulli, _aten.bernoulli_)
    return _MASK if is_mask or _is_attention(func) else str(func.name())


def _is_attention(func: Any) -> bool:
    return "scaled_dot_product" in func.name()


class _Draws(Watching):
    enters_custom_ops = False

    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state

    def drew(self, func: Any, arguments: dict[str, Any], result: Any, before: RandomState) -> Any:
        """Gives the operator's result. `before` is the generators' state."""
        raise NotImplementedError

    def see(
        self, func: Any, args: Sequence[Any], kwargs: dict[str, Any], run: Callable[[], Any]
    ) -> Any:
        if torch.Tag.nondeterministic_seeded not in func.tags:
            return run()
        arguments = named_arguments(func, args, kwargs)
        before, own = self._state.random_state(), arguments.get("generator")
        result = run()
        # Fused attention has that tag with no dropout too.
        if own is None and self._state.random_state() == before:
            return result
        return self.drew(func, arguments, result, before)


class Recording(_Draws):
    """For one call. Sees a draw even if the function then puts the generator back."""

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self.draws: list[Draw] = []
        self._has_unseen = False
        self._last = state.random_state()

    @property
    def is_random(self) -> bool:
        return self._has_unseen or bool(self.draws)

    @property
    def is_complete(self) -> bool:
        return not self._has_unseen and all(draw.values for draw in self.draws)

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)  # type: ignore[no-untyped-call]
        self._has_unseen |= self._state.random_state() != self._last

    def drew(self, func: Any, arguments: dict[str, Any], result: Any, before: RandomState) -> Any:
        self._has_unseen |= before != self._last
        self._last = self._state.random_state()
        kind = _kind_of(func)
        takes_values = any(isinstance(x, Tensor) and x.requires_grad for x in arguments.values())
        drawn = result[1] if func is _aten.native_dropout.default else result
        values: Callable[[], Tensor] | None = None
        if _is_attention(func):
            values = cache(partial(_attention_mask, func, arguments, self._state, before))
        elif isinstance(drawn, Tensor) and (kind == _MASK or "_like" in kind or not takes_values):
            values = drawn.clone().detach
        self.draws.append(Draw(kind, values))
        return result


class Replaying(_Draws):
    """For one call. Raises OtherDraws at a draw that the recording has no match for."""

    def __init__(self, state: State, draws: Sequence[Draw]) -> None:
        super().__init__(state)
        self._draws = list(draws)

    def require_all_used(self) -> None:
        if self._draws:
            raise OtherDraws(f"it does not draw {self._draws[0].kind} in f64")

    def drew(self, func: Any, arguments: dict[str, Any], result: Any, before: RandomState) -> Any:
        if not self._draws or self._draws[0].kind != _kind_of(func):
            raise OtherDraws(f"it draws {func.name()} only in f64")
        recorded = self._draws.pop(0).values
        if recorded is None:
            return result
        is_dropout = func is _aten.native_dropout.default
        own, values = result[1] if is_dropout else result, recorded()
        if not isinstance(own, Tensor) or own.shape != values.shape:
            raise OtherDraws(f"{func.name()} draws another shape in f64")
        own.copy_(values)
        if not is_dropout:
            return own
        probability = arguments["p"]
        return arguments["input"] * own / (1 - probability if probability < 1 else 1), own


@torch.no_grad()
def _attention_mask(
    func: Any, arguments: dict[str, Any], state: State, before: RandomState
) -> Tensor:
    """The weights that a fused kernel's dropout kept. With equal scores, and values that are
    columns of the identity, its outputs are those weights."""
    scores = ("query", "key", "attn_bias", "attn_mask")
    even = {
        name: torch.zeros_like(x) if name in scores and isinstance(x, Tensor) else x
        for name, x in arguments.items()
    }
    keys, width = arguments["value"].shape[-2:]
    kept = []
    after = state.random_state()
    for first in range(0, keys, width):
        even["value"] = torch.zeros_like(arguments["value"])
        even["value"].diagonal(-first, -2, -1).fill_(1)
        state.set_generators(before)
        kept.append(func(**even)[0] != 0)
    state.set_generators(after)
    return torch.cat(kept, -1)[..., :keys]
