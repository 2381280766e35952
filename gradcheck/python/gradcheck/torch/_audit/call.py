"""One call of an op, kept on the host, so that it can be made again."""

import io
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.utils import _pytree as pytree

from gradcheck import _saved_failures
from gradcheck._options import Options
from gradcheck.torch import _sparse
from gradcheck.torch._strides import strided_copy
from gradcheck.torch._watching import tensors_in

_HOST = torch.device("cpu")


@dataclass
class Call:
    values: list[Any]
    """The arguments, and then the values of the keywords."""
    keywords: list[str]
    devices: list[str]
    """Of each tensor among the values."""
    autocast: dict[str, torch.dtype]
    attributes: dict[int, dict[str, Any]]
    """By position, those of each leaf that requires grad, such as `main_grad`."""
    parameters: dict[int | None, Tensor] = field(default_factory=dict)
    """By position, the step's own. They are not saved."""
    upstream: dict[str, Tensor] = field(default_factory=dict)
    """By the output's name, as are the next ones."""
    used: list[str] = field(default_factory=list)
    """The outputs that a gradient came back to, in this call or in one like it."""
    readers: dict[int | str, str] = field(default_factory=dict)
    """By position, or for "upstream": what reads that memory after the op's backward pass."""
    early_readers: dict[int | str, str] = field(default_factory=dict)
    """The same after its forward pass."""

    @staticmethod
    def of(args: Sequence[Any], kwargs: Mapping[str, Any], is_deep: bool) -> "Call":
        """Unless `is_deep`, a tensor inside a container gets no gradient."""
        given = [*args, *kwargs.values()]
        own = {id(x) for x in given}

        def kept(x: Tensor) -> Tensor:
            return copy_of(x).requires_grad_(x.requires_grad and (is_deep or id(x) in own))

        attributes = {
            i: {**vars(x), "grad": x.grad}
            for i, x in enumerate(given)
            if isinstance(x, Tensor) and x.is_leaf and x.requires_grad and is_plain(x)
        }
        return Call(
            pytree.tree_map_only(Tensor, kept, given),
            list(kwargs),
            [str(x.device) for x in pytree.tree_leaves(given) if isinstance(x, Tensor)],
            autocast_state(given),
            {
                i: {n: _outline(v, given[i]) for n, v in each.items()}
                for i, each in attributes.items()
            },
            {i: x for i, x in enumerate(given) if isinstance(x, Parameter) and is_plain(x)},
        )

    def placed_values(self) -> list[Any]:
        devices = iter(self.devices)

        def placed(x: Tensor) -> Tensor:
            device = torch.device(next(devices))
            if device == x.device:
                return x
            return copy_of(x, device).requires_grad_(x.requires_grad)

        values: list[Any] = pytree.tree_map_only(Tensor, placed, self.values)
        return values

    def serialised(self, options: Options) -> bytes:
        settings = {"seed": options.seed, "config": asdict(options.config)}
        fields = {name: value for name, value in vars(self).items() if name != "parameters"}
        saved = {"format": _saved_failures.FORMAT, "call": fields, "settings": settings}
        torch.save(saved, buffer := io.BytesIO())
        return buffer.getvalue()

    @staticmethod
    def load(path: Path | str) -> tuple["Call", dict[str, Any]]:
        """Also gives the audit's settings."""
        saved = torch.load(path, weights_only=False)
        _saved_failures.require_format(saved, path)
        return Call(**saved["call"]), saved["settings"]


def is_plain(x: Tensor) -> bool:
    is_dense = x.layout == torch.strided and not (x.is_nested or x.is_meta)
    is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor(x)
    is_batched = torch._C._functorch.is_legacy_batchedtensor(x)
    has_own_kernels = type(x).__torch_dispatch__ is not Parameter.__torch_dispatch__
    return is_dense and not (is_wrapped or is_batched or has_own_kernels)


def can_be_kept(x: Tensor) -> bool:
    return is_plain(x) or (type(x) in (Tensor, Parameter) and x.layout in _sparse.LAYOUTS)


def copy_of(x: Tensor, device: torch.device = _HOST) -> Tensor:
    if x.layout != torch.strided:
        return x.detach().to(device, copy=True)
    return strided_copy(x.detach().as_subclass(Tensor), device)


def bytes_of(values: Any) -> int:
    """Of their copies, which keep the gaps between the elements. An index takes 8 at most."""

    def of_one(x: Tensor) -> int:
        if x.layout != torch.strided:
            return _sparse.stored_values(x.detach())[0].numel() * (x.element_size() + 8 * x.dim())
        steps = zip(x.shape, x.stride(), strict=True)
        return x.element_size() * (1 + sum((extent - 1) * stride for extent, stride in steps))

    return sum(of_one(x) for x in tensors_in(values) if x.numel())


def autocast_state(values: Any) -> dict[str, torch.dtype]:
    kinds = {x.device.type for x in pytree.tree_leaves(values) if isinstance(x, Tensor)}
    return {
        kind: torch.get_autocast_dtype(kind)
        for kind in sorted(kinds)
        if torch.amp.autocast_mode.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
    }


def signature_of(args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Hashable, Hashable]:
    """All that may choose an op's code but for numbers, and those numbers."""
    leaves = pytree.tree_leaves((args, kwargs))
    numbers = tuple(repr(x) for x in leaves if type(x) in (int, float, complex))
    kinds = (*map(_kind_of, leaves), *kwargs, *autocast_state(leaves).items())
    return kinds, numbers


def _kind_of(value: Any) -> Hashable:
    if isinstance(value, Tensor):
        shape = tuple(value.shape) if can_be_kept(value) else type(value)
        layout = value.is_contiguous() if is_plain(value) else value.layout
        return shape, layout, value.dtype, value.device, value.requires_grad
    if value is None or isinstance(value, bool | str | Enum | torch.dtype | torch.device):
        return value
    kind: Hashable = getattr(value, "__code__", None) or value.__class__
    return kind


def _outline(value: Any, owner: Tensor) -> Any:
    """A buffer that has the shape of its owner may take its gradient. Only its dtype is kept."""
    if not isinstance(value, Tensor):
        return value
    is_buffer = value.shape == owner.shape and value.is_floating_point()
    return torch.empty(value.shape, dtype=value.dtype, device="meta") if is_buffer else value
