"""Finds what else reads the memory of an op's arguments and upstream gradients, later on.

Whether the op overwrites them shows only when it is checked. If it does, that reader is misled.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.graph import Node
from torch.multiprocessing.reductions import StorageWeakRef

from gradcheck.torch._audit import graph
from gradcheck.torch._audit.call import Call, is_plain
from gradcheck.torch._audit.interception import unseen
from gradcheck.torch._overwriting import UPSTREAM
from gradcheck.torch._watching import tensors_in


class Footprint(NamedTuple):
    """A tensor's bytes. It keeps none of them alive."""

    storage: StorageWeakRef
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def overlaps(self, other: "Footprint") -> bool:
        if self.storage != other.storage:
            return False
        if self == other:
            return True
        with unseen():
            marks = torch.zeros(max(self._end(), other._end()), dtype=torch.bool, device="cpu")
            marks.as_strided(self.shape, self.strides, self.offset).fill_(True)
            return bool(marks.as_strided(other.shape, other.strides, other.offset).any())

    def _end(self) -> int:
        steps = zip(self.shape, self.strides, strict=True)
        return self.offset + 1 + sum((extent - 1) * stride for extent, stride in steps)


def footprints(values: Any) -> list[Footprint]:
    with torch._C.DisableTorchFunction():
        return [
            Footprint(
                StorageWeakRef(x.untyped_storage()),
                int(x.storage_offset()) * x.element_size(),
                (*x.shape, x.element_size()),
                (*(stride * x.element_size() for stride in x.stride()), 1),
            )
            for x in tensors_in(values)
            if is_plain(x) and x.numel() and not x._is_zerotensor()
        ]


class Use:
    """One call, of a group whose readers `call` gathers."""

    def __init__(self, call: Call | None, values: Sequence[Any]) -> None:
        self.call, self.first = call, graph.next_node_number()
        self.arguments = [(i, each) for i, x in enumerate(values) for each in footprints(x)]
        self.outputs: list[Footprint] = []
        self.sources = {
            i: _origin(x.grad_fn, x.output_nr) if x.grad_fn else id(x)
            for i, x in enumerate(values)
            if isinstance(x, Tensor) and x.requires_grad
        }
        for i, x in enumerate(values):
            if call and isinstance(x, torch.nn.Parameter):
                call.readers.setdefault(i, "the next step")

    def made(self, key: object, outputs: Any, nodes: Iterable[Any]) -> None:
        self.outputs = footprints(outputs)
        for node in nodes:
            node.metadata[key] = self


@contextmanager
def watching_readers(key: object, nodes: Sequence[Any]) -> Iterator[None]:
    """Spans a backward pass through these nodes."""
    uses = {node: use for node in nodes if (use := node.metadata.get(key))}
    with ExitStack() as hooks:
        if uses:
            _find_readers_of_arguments(nodes, uses)
            traffic = _Traffic(uses)
            for node in nodes:
                hooks.enter_context(node.register_prehook(partial(traffic.receive, node)))
                if node.next_functions:
                    hooks.enter_context(node.register_hook(partial(traffic.send, node)))
        yield


def _find_readers_of_arguments(nodes: Sequence[Any], uses: dict[Node, Use]) -> None:
    savers: defaultdict[StorageWeakRef, list[tuple[Any, Footprint]]] = defaultdict(list)
    consumers: defaultdict[Hashable, list[Any]] = defaultdict(list)
    for node in nodes:
        for saved in footprints(_saved_by(node)):
            savers[saved.storage].append((node, saved))
        for child, number in node.next_functions:
            if child is not None:
                consumers[_origin(child, number)].append(node)
    for use in set(uses.values()):
        assert use.call
        for position, memory in use.arguments:
            is_passed_on = any(map(memory.overlaps, use.outputs))
            for node, saved in savers[memory.storage]:
                if uses.get(node) is use or not memory.overlaps(saved):
                    continue
                if node._sequence_nr() < use.first:
                    use.call.readers.setdefault(position, node.name())
                elif not is_passed_on:
                    use.call.early_readers.setdefault(position, node.name())
        for position, source in use.sources.items():
            for node in consumers[source]:
                if uses.get(node) is not use and node._sequence_nr() >= use.first:
                    use.call.early_readers.setdefault(position, node.name())


class _Traffic:
    """The gradients that one node has passed on, and the next has not yet taken."""

    def __init__(self, uses: dict[Node, Use]) -> None:
        self._uses = uses
        self._waiting: defaultdict[Node, dict[int, list[Footprint]]] = defaultdict(dict)

    def send(self, node: Node, passed: Sequence[Tensor | None], _: object) -> None:
        for (child, number), gradient in zip(node.next_functions, passed, strict=True):
            if child is not None and gradient is not None:
                # A second one is added to the first at once, in other memory.
                slots = self._waiting[child]
                slots[number] = [] if number in slots else footprints(gradient)

    def receive(self, node: Node, received: Sequence[Tensor | None]) -> None:
        self._waiting.pop(node, None)
        if not (use := self._uses.get(node)) or not use.call:
            return
        own = footprints(received)
        for other, slots in list(self._waiting.items()):
            if any(a.overlaps(b) for each in slots.values() for a in each for b in own):
                use.call.readers.setdefault(UPSTREAM, other.name())


def _origin(node: Any, number: int) -> Hashable:
    """Stands for a tensor of the graph, and keeps no node alive."""
    return id(node.variable) if hasattr(node, "variable") else (node._sequence_nr(), number)


def _saved_by(node: Any) -> list[Any]:
    """Without unpacking, which would make a checkpoint compute again."""
    found = list(getattr(node, "__dict__", {}).values())
    for name in _saved_names(node.__class__):
        with suppress(RuntimeError):  # An earlier backward pass has freed it.
            raw = getattr(node, name)
            found += [x.data for x in (raw if isinstance(raw, tuple) else [raw]) if x is not None]
    return [x for x in found if isinstance(x, Tensor)]


@cache
def _saved_names(kind: type) -> list[str]:
    return [name for name in dir(kind) if name.startswith("_raw_saved_")]
