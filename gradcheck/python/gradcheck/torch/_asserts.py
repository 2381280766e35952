"""Raises where one of PyTorch's CUDA kernels would assert, which ends the CUDA context for good."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from gradcheck.torch._watching import Watching, named_arguments, tensors_in

ASSERTING_DEVICES = ("cuda",)


class WouldAssert(ValueError):
    pass


def _within(values: Any, least: float, most: float) -> bool:
    return not isinstance(values, Tensor) or bool(((values >= least) & (values <= most)).all())


def _is_along_dim(a: dict[str, Any]) -> bool:
    extent = a["self"].shape[a["dim"]] if a["self"].dim() else 1
    return _within(a["index"], 0, extent - 1)


def _are_subscripts(a: dict[str, Any]) -> bool:
    axis = 0
    for index in a["indices"]:
        is_mask = index is not None and index.dtype in (torch.bool, torch.uint8)
        extent = a["self"].shape[axis]
        if not is_mask and not _within(index, -extent, extent - 1):
            return False
        axis += index.dim() if is_mask else 1
    return True


def _are_classes(a: dict[str, Any]) -> bool:
    classes = a["self"].shape[min(1, a["self"].dim() - 1)]
    return _within(a["target"][a["target"] != a["ignore_index"]], 0, classes - 1)


def _are_weights(a: dict[str, Any]) -> bool:
    weights = a["self"]
    return _within(weights, 0, torch.finfo(weights.dtype).max) and bool((weights.sum(-1) > 0).all())


# By operator: whether its arguments are in range. An index may be computed from a moved input.
_RULES: dict[str, Callable[[dict[str, Any]], bool]] = {
    "binary_cross_entropy": lambda a: _within(a["self"], 0, 1) and _within(a["target"], 0, 1),
    "bernoulli": lambda a: _within(a.get("p", a["self"]), 0, 1),
    "bernoulli_": lambda a: _within(a.get("p"), 0, 1),
    "poisson": lambda a: _within(a["self"], 0, torch.inf),
    "multinomial": _are_weights,
    "_assert_async": lambda a: bool(a["self"]),
    "embedding": lambda a: _within(a["indices"], 0, len(a["weight"]) - 1),
    "take": lambda a: _within(a["index"], -a["self"].numel(), a["self"].numel() - 1),
    **dict.fromkeys(("nll_loss_forward", "nll_loss2d_forward"), _are_classes),
    **dict.fromkeys(("index", "index_put", "index_put_", "_index_put_impl_"), _are_subscripts),
    **dict.fromkeys(("gather", "index_select"), _is_along_dim),
    **{
        name + ending: _is_along_dim
        for name in ("scatter", "scatter_add", "scatter_reduce", "index_add", "index_copy")
        for ending in ("", "_")
    },
}


class Guarding(Watching):
    """Raises WouldAssert before such a kernel is launched."""

    def __init__(self) -> None:
        super().__init__()
        self.was_needed = False

    def see(
        self, func: Any, args: Sequence[Any], kwargs: dict[str, Any], run: Callable[[], Any]
    ) -> Any:
        name = func.overloadpacket.__name__
        rule = _RULES.get(name) if func.namespace == "aten" else None
        if rule and any(x.device.type in ASSERTING_DEVICES for x in tensors_in(args)):
            self.was_needed = True
            if not rule(named_arguments(func, args, kwargs)):
                raise WouldAssert(f"an argument of {name} is out of range")
        return run()
