"""The base of the modes that see each operator that a function runs."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode


def tensors_in(values: Any) -> Iterable[Tensor]:
    return (value for value in pytree.tree_leaves(values) if isinstance(value, Tensor))


def named_arguments(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """An operator's, without those that keep their defaults."""
    return {**dict(zip((a.name for a in func._schema.arguments), args, strict=False)), **kwargs}


class Watching(TorchDispatchMode):
    """Use it only while the compiler is bypassed."""

    supports_higher_order_operators = True
    enters_custom_ops = True

    def see(
        self, func: Any, args: Sequence[Any], kwargs: dict[str, Any], run: Callable[[], Any]
    ) -> Any:
        """Gives the operator's result, which `run` computes."""
        raise NotImplementedError

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # That would import it.

    def __torch_dispatch__(
        self,
        func: Any,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        run = partial(func, *args, **kwargs)
        if not isinstance(func, torch._ops.OpOverload):
            return run()
        if self.enters_custom_ops and func.namespace != "aten" and not types:
            run = partial(self._inside, func, args, kwargs)
        return self.see(func, args, kwargs, run)

    def _inside(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Calls the device's kernel directly, so that the mode can stay on."""
        tensors = list(tensors_in((args, kwargs)))
        if not tensors or any(x.layout != torch.strided for x in tensors):
            return func(*args, **kwargs)
        device = next((x.device for x in tensors if not x.is_cpu), tensors[0].device)
        key = getattr(torch.DispatchKey, torch._C._dispatch_key_for_device(device.type))
        with self:
            return func.redispatch(torch.DispatchKeySet(key), *args, **kwargs)
