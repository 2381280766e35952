"""Finds the inputs that a function reads from the caller's own tensors, as a closure does."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from gradcheck.torch._flat import Flat
from gradcheck.torch._shaking import nodes_of


def find_captured(
    flat: Flat, given: list[Tensor], outputs: Collection[Tensor], copies: Callable[[], list[Tensor]]
) -> list[bool]:
    """Per leaf, from one call's inputs and outputs. `copies` gives the inputs for another."""
    nodes, returned = set(nodes_of(outputs)), {id(y) for y in outputs}

    def is_in_graph(x: Tensor) -> bool:
        return x.requires_grad and (
            id(x) in returned or torch.autograd.graph.get_gradient_edge(x).node in nodes
        )

    captured = [leaf.is_captured or is_in_graph(leaf.tensor) for leaf in flat.leaves]
    unused = [
        i for i, x in enumerate(given) if x.requires_grad and not (captured[i] or is_in_graph(x))
    ]
    if unused:
        # A detached use leaves no trace in the graph.
        given = copies()
        with _Reads() as reads:
            flat.call(given)
        for i in unused:
            captured[i] = reads.saw(flat.leaves[i].tensor) and not reads.saw(given[i])
    return captured


class _Reads(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self._tensors: list[Tensor] = []

    def __torch_dispatch__(
        self,
        func: Any,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        self._tensors += [x for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, Tensor)]
        return func(*args, **kwargs or {})

    def saw(self, tensor: Tensor) -> bool:
        return any(torch._C._is_alias_of(tensor, read) for read in self._tensors)  # type: ignore[attr-defined]
