"""Hands the engine each value that is rounded between two kernels, for it to move.

A kernel is an autograd node. What is rounded inside one's backward pass is its own error.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake
from torch.autograd.graph import Node
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.dlpack import from_dlpack

from gradcheck._core import Perturber
from gradcheck.torch._unwritten import allocates
from gradcheck.torch._widening import WIDER


def nodes_of(outputs: Iterable[Tensor]) -> list[Node]:
    """The graph behind the outputs, in an order that is the same for every call."""
    nodes = list(dict.fromkeys(output.grad_fn for output in outputs if output.grad_fn is not None))
    seen = set(nodes)
    for node in nodes:
        for child, _ in node.next_functions:
            if child is not None and child not in seen:
                seen.add(child)
                nodes.append(child)
    return nodes


@contextmanager
def perturbing_forward(perturber: Perturber | None) -> Iterator[None]:
    if perturber is None:
        yield
        return
    mode = _Perturbing(perturber)
    with mode, torch.autograd.graph.saved_tensors_hooks(mode.pack, lambda saved: saved):
        yield


def perturb_backward(
    perturber: Perturber | None, outputs: Sequence[Tensor], inputs: Sequence[Tensor]
) -> None:
    """Moves each gradient that a node passes on, unless it is an input's whole gradient."""
    if perturber is None:
        return
    nodes = nodes_of(outputs)
    uses = Counter(child for node in nodes for child, _ in node.next_functions)
    ends = {torch.autograd.graph.get_gradient_edge(x).node for x in inputs}

    def hook(
        finals: list[bool], passed: Sequence[Tensor | None], received: Sequence[Tensor | None]
    ) -> Any:
        return tuple(
            g if is_final or not _is_narrow(g) or _only_moved(g, received) else _moved(perturber, g)
            for g, is_final in zip(passed, finals, strict=True)
        )

    # A node that leads to no input may be the caller's, and must not keep a hook.
    own = set(ends)
    while fresh := [
        n for n in nodes if n not in own and any(c in own for c, _ in n.next_functions)
    ]:
        own.update(fresh)
    for node in nodes:
        if node in own and node not in ends:
            node.register_hook(
                partial(hook, [c in ends and uses[c] == 1 for c, _ in node.next_functions])
            )


class _Perturbing(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, perturber: Perturber) -> None:
        super().__init__()
        self._perturber = perturber
        self._opaque: dict[int, Tensor] = {}

    def __torch_dispatch__(
        self,
        func: Any,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        call = partial(func, *args, **kwargs or {})
        if _is_tracing():
            return call()
        if not isinstance(func, torch._ops.OpOverload):
            return self._with_moved(call(), [])
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return call()
        if allocates(func):
            result = call()
            if _is_narrow(result):
                self._opaque[result.untyped_storage().data_ptr()] = result
            return result
        if _only_draws(func, args):
            return call()
        unrounded = _in_f64(func, args, kwargs or {})
        return self._with_moved(call(), unrounded)

    def _with_moved(self, result: Any, unrounded: Sequence[Any]) -> Any:
        for k, tensor in enumerate(pytree.tree_leaves(result)):
            if _is_narrow(tensor) and 0 not in tensor.stride():
                self._opaque.pop(tensor.untyped_storage().data_ptr(), None)
                tensor.data.copy_(
                    _moved(self._perturber, tensor, unrounded[k] if unrounded else None)
                )
        return result

    def pack(self, saved: Tensor) -> Tensor:
        """A kernel outside PyTorch writes into an empty tensor unseen."""
        if _is_tracing():
            return saved
        saved = saved.detach()
        if not _is_narrow(saved) or saved.untyped_storage().data_ptr() not in self._opaque:
            return saved
        return _moved(self._perturber, saved)


def _is_tracing() -> bool:
    """As FlexAttention does with its callbacks, on tensors that have no values."""
    keys = torch._C._TorchDispatchModeKey
    return any(torch._C._get_dispatch_mode(key) is not None for key in (keys.FAKE, keys.PROXY))


def _only_draws(func: Any, args: Sequence[Any]) -> bool:
    """The f64 run is given the same random numbers, so they have no rounding error."""
    return (
        torch.Tag.nondeterministic_seeded in func.tags
        and len(func._schema.returns) == 1
        and not any(isinstance(x, Tensor) and x.requires_grad for x in args)
    )


def _in_f64(func: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    """An operator's results without their rounding, if that is safe to ask for."""

    def widen(value: Any) -> Any:
        if isinstance(value, Tensor):
            return value.to(WIDER.get(value.dtype, value.dtype), copy=True)
        return WIDER.get(value, value) if isinstance(value, torch.dtype) else value

    if func.namespace != "aten" or torch.Tag.nondeterministic_seeded in func.tags:  # type: ignore[attr-defined]
        return []
    try:
        return pytree.tree_leaves(
            func(*pytree.tree_map(widen, args), **pytree.tree_map(widen, kwargs))
        )
    except RuntimeError:
        return []


def _is_narrow(value: Any) -> bool:
    return (
        isinstance(value, Tensor)
        and value.dtype in WIDER
        and not is_fake(value)
        and value.layout == torch.strided
        and value.numel() > 0
        and not value._is_zerotensor()
    )


def _only_moved(gradient: Any, received: Sequence[Tensor | None]) -> bool:
    sources = [g.abs().flatten() for g in received if _is_narrow(g) and g is not None]
    sizes = gradient.abs()
    return bool(sources) and bool(
        (torch.isin(sizes.double(), torch.cat(sources).double()) | (sizes == 0)).all()
    )


def _moved(perturber: Perturber, tensor: Any, unrounded: Tensor | None = None) -> Tensor:
    def on_host(each: Tensor) -> Tensor:
        return each.detach().resolve_conj().resolve_neg().cpu().contiguous()

    moved = perturber.moved(on_host(tensor), None if unrounded is None else on_host(unrounded))
    return from_dlpack(moved).to(tensor.device)
