"""Gives a function in f64 the random numbers that it drew in its own dtype."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from gradcheck.torch._state import State

_aten = torch.ops.aten


class Recording(TorchDispatchMode):
    """Sees a draw even if the function then puts the generator back."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self.draws: list[Any] = []
        self._state, self._first, self._has_drawn = state, state.random_state(), False

    def __torch_dispatch__(
        self,
        func: Any,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if torch.Tag.nondeterministic_seeded not in func.tags:
            return func(*args, **kwargs or {})
        before = self._state.random_state()
        result = func(*args, **kwargs or {})
        self._has_drawn |= self._state.random_state() != before
        self.draws.append(pytree.tree_map_only(Tensor, Tensor.clone, result))
        return result

    def saw_draw(self) -> bool:
        return self._has_drawn or self._state.random_state() != self._first


class Replaying(TorchDispatchMode):
    """For one call. An operator that both draws and computes is left to draw anew."""

    def __init__(self, draws: Sequence[Any]) -> None:
        super().__init__()
        self._draws = iter(draws)

    def __torch_dispatch__(
        self,
        func: Any,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **kwargs or {})
        if torch.Tag.nondeterministic_seeded not in func.tags:
            return result
        drawn = next(self._draws)
        if func is _aten.native_dropout.default:
            x, probability, is_training = args
            is_scaled = is_training is not False and probability < 1
            return x * drawn[1] / (1 - probability if is_scaled else 1), drawn[1]
        takes_values = any(isinstance(x, Tensor) and x.requires_grad for x in args)
        if (
            takes_values
            and "_like" not in func.name()
            and func.overloadpacket is not _aten.bernoulli
        ):
            return result
        return result.copy_(drawn) if isinstance(result, Tensor) else result
