"""Accounts for each node of a step's graph: it is PyTorch's, or a recorded call's, or is listed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import Node

from gradcheck.torch._audit import target
from gradcheck.torch._watching import tensors_in


def next_node_number() -> int:
    return int(torch.autograd._get_sequence_nr())  # type: ignore[attr-defined]


def saves_through_hooks() -> bool:
    return torch._C._autograd._top_saved_tensors_default_hooks(False) is not None


def nodes_behind(
    roots: Iterable[Any], ends_at: Callable[[Any], bool] = lambda _: False
) -> list[Any]:
    """Of tensors or edges."""
    nodes: list[Any] = []
    seen: set[Node | None] = {None}

    def meet(node: Any) -> None:
        if node not in seen:
            seen.add(node)
            if not ends_at(node):
                nodes.append(node)

    for root in roots:
        meet(root.grad_fn if isinstance(root, Tensor) else root.node)
    for node in nodes:
        for child, _ in node.next_functions:
            meet(child)
    return nodes


def claiming(key: object, arguments: Any) -> Callable[[Any], list[Any]]:
    """Before a call. Gives what takes its outputs, and marks and gives the nodes that it made.

    `key` is the audit's, in a node's metadata.
    """
    first, sources = next_node_number(), {x.grad_fn for x in tensors_in(arguments)}

    # Each thread has numbers of its own, so those alone do not tell.
    def is_earlier(node: Any) -> bool:
        return node in sources or node._sequence_nr() < first or hasattr(node, "variable")

    def claim(outputs: Any) -> list[Any]:
        nodes = nodes_behind(tensors_in(outputs), is_earlier)
        for node in nodes:
            node.metadata.setdefault(key, None)
        return nodes

    return claim


def unclaimed(key: object, nodes: Iterable[Any]) -> Iterator[tuple[str, str]]:
    """The name of each that is custom, and why it was not recorded."""
    for node in nodes:
        name, function = node.name(), getattr(node, "_forward_cls", None)
        is_custom = not target.is_pytorchs_own(function) if function else _is_custom_cpp(node)
        if not is_custom or key in node.metadata:
            continue
        if function:
            yield (
                function.__name__,
                "it was called, or its `apply` was bound, before the audit began",
            )
        elif "NotImplemented" in name:
            yield name, "an op has no backward registered"
        else:
            yield name, "it is C++ that was not called through torch.ops during the audit"


def are_views(outputs: Any, arguments: Sequence[Any]) -> bool:
    given = {id(x) for x in tensors_in(arguments)}
    return all(y._is_view() and id(y) not in given for y in tensors_in(outputs))


def _is_custom_cpp(node: Node) -> bool:
    name = node.name()
    if name.startswith("torch::autograd::"):
        return "CppNode" in name or "NotImplemented" in name
    return not hasattr(torch._C._functions, type(node).__name__)
