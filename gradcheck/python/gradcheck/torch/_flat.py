"""A call as a function from a list of tensors to named floating-point tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from gradcheck import _names
from gradcheck._containers import contents

FLOATS = (
    torch.float64,
    torch.float32,
    torch.float16,
    torch.bfloat16,
    torch.complex128,
    torch.complex64,
)
_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool)

Call = Callable[[Sequence[Tensor]], dict[str, Tensor]]


@dataclass(frozen=True)
class Leaf:
    name: str
    position: int | None
    tensor: Tensor
    differentiable: bool
    is_captured: bool = False
    """The function also reads the caller's tensor itself, as a closure does."""


@dataclass(frozen=True)
class Flat:
    name: str
    leaves: Sequence[Leaf]
    call: Call
    bind: Callable[[Callable[..., Any]], Call]
    """Makes a reference take the same list."""
    generators: Sequence[torch.Generator] = ()
    is_derivative: bool = False
    owner: object = None
    """The object whose method the function is."""


def is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def widened(tensor: Tensor) -> Tensor:
    if not is_inexact(tensor):
        return tensor
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def of_call(fn: Callable[..., Any], inputs: Any, only_marked: bool = False) -> Flat:
    """With `only_marked`, a tensor is differentiable only if it requires grad, and a module is a
    function like any other."""
    if not callable(fn):
        raise TypeError(f"expected a function or a module, got {fn!r}")
    arguments = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    module = fn if isinstance(fn, torch.nn.Module) and not only_marked else None
    names = _names.argument_names(
        fn.forward if isinstance(fn, torch.nn.Module) else fn, len(arguments)
    )
    paths, structure = pytree.tree_flatten_with_path(arguments)
    values = [value for _, value in paths]
    only_marked = only_marked or any(isinstance(v, Tensor) and v.requires_grad for v in values)

    places, leaves = [], []
    for place, (path, value) in enumerate(paths):
        position = path[0].idx  # type: ignore[attr-defined]
        name = names[position] + pytree.keystr(path[1:])
        if not isinstance(value, Tensor):
            _refuse_hidden_inputs(value, name)
            continue
        differentiable = value.requires_grad if only_marked else is_inexact(value)
        if _goes_through_engine(leaf := Leaf(name, position, value, differentiable)):
            places.append(place)
            leaves.append(leaf)
    parameters = (
        [Leaf(name, None, p, p.requires_grad) for name, p in module.named_parameters()]
        if module is not None
        else []
    )
    parameters = list(filter(_goes_through_engine, parameters))

    def bind(function: Callable[..., Any]) -> Call:
        def call(tensors: Sequence[Tensor]) -> dict[str, Tensor]:
            given = list(values)
            for place, tensor in zip(places, tensors, strict=False):
                given[place] = tensor
            args, rest = pytree.tree_unflatten(given, structure), tensors[len(places) :]
            if module is None or not isinstance(function, torch.nn.Module):
                return _named_outputs(function(*args, *rest))
            own = {leaf.name: tensor for leaf, tensor in zip(parameters, rest, strict=True)}
            return _named_outputs(_call_module(function, own, args))

        return call

    leaves += parameters
    if not any(leaf.differentiable for leaf in leaves):
        raise ValueError(
            "expected at least one floating-point or complex input that gets a gradient"
        )
    leaves = [
        replace(leaf, name=name)
        for leaf, name in zip(leaves, _names.distinct(each.name for each in leaves), strict=True)
    ]
    generators = [value for value in values if isinstance(value, torch.Generator)]
    return Flat(
        _names.function_name(fn), leaves, bind(fn), bind, generators, owner=_names.owner_of(fn)
    )


def gradient_of(flat: Flat, upstream: dict[str, Tensor]) -> Flat:
    """The backward pass, as a function of the inputs and of these upstream gradients."""
    count = len(flat.leaves)
    wanted = [i for i, leaf in enumerate(flat.leaves) if leaf.differentiable]

    def call(tensors: Sequence[Tensor]) -> dict[str, Tensor]:
        outputs = flat.call(tensors[:count])
        inputs = [tensors[i] for i in wanted]
        found = gradients(
            [outputs[name] for name in upstream], tensors[count:], inputs, create_graph=True
        )
        return {
            f"gradient of {flat.leaves[i].name}": torch.zeros_like(tensors[i]) if g is None else g
            for i, g in zip(wanted, found, strict=True)
        }

    extra = [Leaf(f"upstream of {name}", None, t, t.requires_grad) for name, t in upstream.items()]
    return replace(
        flat,
        name=f"gradient of {flat.name}",
        leaves=[*flat.leaves, *extra],
        call=call,
        is_derivative=True,
    )


def gradients(
    outputs: Sequence[Tensor | None],
    upstream: Sequence[Tensor],
    inputs: Sequence[Tensor],
    create_graph: bool = False,
) -> Sequence[Tensor | None]:
    """Leaves out the outputs that have no graph."""
    pairs = [
        (y, v) for y, v in zip(outputs, upstream, strict=True) if y is not None and y.requires_grad
    ]
    if not pairs:
        return [None] * len(inputs)
    roots, seeds = zip(*pairs, strict=True)
    # The graph is retained, since part of it may be the caller's.
    return torch.autograd.grad(
        roots, inputs, seeds, retain_graph=True, create_graph=create_graph, allow_unused=True
    )


def _call_module(module: torch.nn.Module, parameters: dict[str, Tensor], args: Any) -> Any:
    """Ties the weights itself: functional_call does not restore a submodule that occurs twice."""
    given = {id(module.get_parameter(name)): tensor for name, tensor in parameters.items()}
    slots = {
        name: given[id(parameter)]
        for prefix, part in module.named_modules()
        for name, parameter in part.named_parameters(prefix, recurse=False, remove_duplicate=False)
        if id(parameter) in given
    }
    return torch.func.functional_call(module, slots, args, tie_weights=False)


def _refuse_hidden_inputs(value: Any, name: str) -> None:
    for inner, part in contents(value, name):
        if isinstance(part, Tensor) and part.requires_grad:
            raise NotImplementedError(
                f"{inner} requires grad, but {type(value).__name__} is not a pytree; "
                "pass the tensor by itself, or in a list or a dict"
            )


def _goes_through_engine(leaf: Leaf) -> bool:
    """Any other tensor is passed on as it is. Raises if that one needs a gradient."""
    tensor = leaf.tensor
    is_plain = tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_meta
    if leaf.differentiable and not (is_plain and tensor.dtype in FLOATS):
        kind = (
            "nested"
            if tensor.is_nested
            else "meta"
            if tensor.is_meta
            else tensor.dtype
            if is_plain
            else tensor.layout
        )
        raise NotImplementedError(f"{leaf.name}: gradients of {kind} tensors cannot be checked")
    if not is_plain or tensor.dtype not in FLOATS + _INTEGERS:
        return False
    # The engine holds integers as doubles.
    return tensor.dtype != torch.int64 or bool((tensor.double().abs() < 2**53).all())


def _named_outputs(results: Any) -> dict[str, Tensor]:
    if isinstance(results, Tensor) and results.layout == torch.strided:
        return {"output": results} if is_inexact(results) else {}
    outputs = {}
    for path, leaf in pytree.tree_leaves_with_path(results):
        for name, value in contents(leaf, "output" + pytree.keystr(path)):
            if hasattr(value, "__array_interface__"):
                value = torch.as_tensor(value)
            if isinstance(value, Tensor) and is_inexact(value):
                outputs[name] = value if value.layout == torch.strided else value.to_dense()
    return outputs
