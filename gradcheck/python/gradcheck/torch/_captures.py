"""Finds the inputs that a function reads from the caller's own tensors, as a closure does."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor

from gradcheck.torch._flat import Call, Flat
from gradcheck.torch._perturbing import nodes_of
from gradcheck.torch._state import State
from gradcheck.torch._watching import Watching, tensors_in


def find_captured(
    flat: Flat,
    state: State,
    given: list[Tensor],
    outputs: Collection[Tensor],
    copies: Callable[[], list[Tensor]],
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
        reads = Reads(state)
        reads.watch(flat.call, given)
        for i in unused:
            captured[i] = reads.saw(flat.leaves[i].tensor) and not reads.saw(given[i])
    return captured


class Reads(Watching):
    """The tensors that operators were given."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self.tensors: list[Tensor] = []
        self._state = state

    def watch(self, call: Call, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        with self._state.compiler.bypassed(), self:
            return call(inputs)

    def see(
        self, func: Any, args: Sequence[Any], kwargs: dict[str, Any], run: Callable[[], Any]
    ) -> Any:
        self.tensors += tensors_in((args, kwargs))
        return run()

    def saw(self, tensor: Tensor) -> bool:
        return any(torch._C._is_alias_of(tensor, read) for read in self.tensors)  # type: ignore[attr-defined]
