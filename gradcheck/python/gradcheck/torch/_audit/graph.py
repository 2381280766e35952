"""Accounts for each node of a step's graph: it is PyTorch's, or a recorded call's, or is listed."""

from collections.abc import Iterable, Iterator, Sequence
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


def nodes_behind(roots: Iterable[Any], first: int = 0) -> list[Node]:
    """Of tensors or edges. With `first`, only those that were made from that number on."""
    nodes: list[Any] = []
    seen: set[Node | None] = {None}

    def meet(node: Any) -> None:
        if node not in seen:
            seen.add(node)
            if not first or (node._sequence_nr() >= first and not hasattr(node, "variable")):
                nodes.append(node)

    for root in roots:
        meet(root.grad_fn if isinstance(root, Tensor) else root.node)
    for node in nodes:
        for child, _ in node.next_functions:
            meet(child)
    return nodes


def claim_nodes(key: object, outputs: Any, first: int) -> list[Node]:
    """Those that one call made. `key` is the audit's, in a node's metadata."""
    nodes = [n for n in nodes_behind(tensors_in(outputs), first) if not hasattr(n, "variable")]
    for node in nodes:
        node.metadata.setdefault(key, None)
    return nodes


def unclaimed(key: object, nodes: Iterable[Node]) -> Iterator[tuple[str, str]]:
    """The name of each that is custom, and why it was not recorded."""
    for node in nodes:
        name, function = node.name(), getattr(node, "_forward_cls", None)
        is_custom = not target.is_pytorchs_own(function) if function else _is_custom_cpp(node)
        if not is_custom or key in node.metadata:
            continue
        if function:
            yield function.__name__, "it was called before the audit began"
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
