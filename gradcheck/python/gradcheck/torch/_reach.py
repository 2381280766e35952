"""Finds the tensors that a function's backward pass reaches, besides those that it was given."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any

from torch import Tensor
from torch.autograd.graph import Node, get_gradient_edge
from torch.nn import Module

from gradcheck import _names
from gradcheck._containers import contents
from gradcheck.torch import _flat
from gradcheck.torch._captures import Reads
from gradcheck.torch._flat import Flat, Leaf
from gradcheck.torch._subject import TorchSubject

_Edge = tuple[Node, int]


def with_reached_leaves(subject: TorchSubject, fn: Callable[..., Any]) -> Flat:
    """The subject's own function if there are none."""
    flat, state = subject.flat, subject.state
    reached = _reached(subject)
    if isinstance(owner := _names.owner_of(fn), Module) and fn in (owner.forward, owner.__call__):
        reached += [tensor for tensor in owner.parameters() if tensor.requires_grad]
    given = {id(leaf.tensor) for leaf in flat.leaves if leaf.differentiable}
    new = {id(tensor): tensor for tensor in reached if id(tensor) not in given}
    if not new:
        return flat

    state.restore()
    parameters = {id(leaf.tensor): leaf for leaf in _flat.parameters_of(state.modules)}
    variables = _names.variables_of(fn).items()
    names = {id(x): inner for name, value in variables for inner, x in contents(value, name)}
    leaves = [parameters[key] for key in parameters if key in new]
    leaves += [
        Leaf(names.get(key, "captured"), None, tensor, True, is_captured=True)
        for key, tensor in new.items()
        if key not in parameters
    ]
    for leaf in leaves:
        _flat.goes_through_engine(leaf)
        # What the caller computed earlier is an input: moving its sources would not change it.
        if leaf.tensor.grad_fn is not None:
            state.stack.enter_context(leaf.tensor.grad_fn.register_prehook(_passing_zeros))
    state.hold_devices(leaf.tensor.device for leaf in leaves)
    return _flat.with_leaves(flat, [replace(leaf, is_reached=True) for leaf in leaves])


def _passing_zeros(gradients: Iterable[Tensor | None]) -> tuple[Tensor | None, ...]:
    return tuple(None if g is None else g.new_zeros(g.shape) for g in gradients)


def _reached(subject: TorchSubject) -> list[Tensor]:
    """The caller's tensors at which the graph leaves the call. Two calls share just their nodes."""
    own = {id(x) for x in subject.trial_inputs}
    edges = _edges_of(subject.trial.values(), ())
    is_closed = all(id(node.variable) in own for node, _ in edges if hasattr(node, "variable"))
    if is_closed and not any(leaf.is_captured for leaf in subject.flat.leaves):
        return []
    shared = {node for node, _ in edges} & {node for node, _ in _edges_of(subject.call(), ())}
    frontier = [edge for edge in _edges_of(subject.trial.values(), shared) if edge[0] in shared]
    computed = [edge for edge in frontier if not hasattr(edge[0], "variable")]
    found = [node.variable for node, _ in frontier if hasattr(node, "variable")]
    if not computed:
        return found
    reads = Reads(subject.state)
    outputs = reads.watch(subject.flat.call, subject.own_inputs())
    by_edge = {(x.grad_fn, x.output_nr): x for x in [*reads.tensors, *outputs.values()]}
    for node, number in computed:
        if (node, number) not in by_edge:
            raise NotImplementedError(
                f"{subject.name} reads an earlier result of {node.name()}, which requires grad; "
                "pass it as an argument, or detach it"
            )
    return found + [by_edge[edge] for edge in computed]


def _edges_of(outputs: Iterable[Tensor], stops: Collection[Node]) -> list[_Edge]:
    """Those of the graph behind the outputs, up to and into `stops`."""
    roots = [get_gradient_edge(y) for y in outputs if y.requires_grad]
    edges = list(dict.fromkeys((root.node, root.output_nr) for root in roots))
    seen = set(edges)
    for node, _ in edges:
        for child, number in () if node in stops else node.next_functions:
            if child is not None and (child, number) not in seen:
                seen.add((child, number))
                edges.append((child, number))
    return edges
