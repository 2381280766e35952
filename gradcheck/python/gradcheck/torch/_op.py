"""gradcheck.torch.Op."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils.dlpack import from_dlpack

from gradcheck import _plugin
from gradcheck._options import Options, names_of
from gradcheck._result import Result
from gradcheck.torch._check import check_with


@dataclass(frozen=True, kw_only=True)
class Op(_plugin.Op):
    """A PyTorch function for the command to check and fuzz, called as `fn(*inputs, **attrs)`."""

    overwrites: Iterable[str | int] = ()

    def _why_unavailable(self, device: str) -> str | None:
        place = torch.device(device)
        if place.type == "cpu" or (place.index or 0) < torch.cuda.device_count():
            return None
        return f"PyTorch finds no {device} device"

    def _tensor(self, array: Any, device: str, wants_gradient: bool) -> Tensor:
        return from_dlpack(array).to(device, copy=True).requires_grad_(wants_gradient)

    def _tiled(self, tile: Tensor, outputs: Any) -> list[Tensor]:
        return [
            tile[torch.arange(y.numel(), device=tile.device) % len(tile)]
            .reshape(y.shape)
            .to(y.dtype)
            for y in pytree.tree_leaves(outputs)
            if isinstance(y, Tensor) and (y.is_floating_point() or y.is_complex())
        ]

    def _run(self, fn: Callable[..., Any], inputs: Sequence[Any], options: Options) -> Result:
        return check_with(fn, tuple(inputs), replace(options, overwrites=names_of(self.overwrites)))
