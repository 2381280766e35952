"""A call as a function from a list of tensors to named floating-point tensors."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from gradcheck import _names
from gradcheck._containers import contents
from gradcheck.torch import _operators, _sparse

FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2)
FLOATS = (
    *FLOAT8,
    torch.float64,
    torch.float32,
    torch.float16,
    torch.bfloat16,
    torch.complex128,
    torch.complex64,
)
_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool)

Call = Callable[[Sequence[Tensor]], dict[str, Tensor]]
Slot = tuple[Any, str]
"""A module's table of parameters or of buffers, and a name in it."""


@dataclass(frozen=True)
class Leaf:
    name: str
    position: int | None
    tensor: Tensor
    differentiable: bool
    is_captured: bool = False
    """The function also reads the caller's tensor itself, as a closure does."""
    slots: Sequence[Slot] = ()
    """Where modules hold it."""
    is_reached: bool = False
    """The caller did not pass it: the backward pass led to it."""


@dataclass(frozen=True)
class Flat:
    name: str
    leaves: Sequence[Leaf]
    call: Call
    bind: Callable[[Callable[..., Any]], Call]
    """Makes a reference take the same list."""
    generators: Sequence[torch.Generator] = ()
    is_derivative: bool = False
    modules: Sequence[torch.nn.Module] = ()
    """Those that the function names. No hook sees the call of a method."""
    overwritten: frozenset[str] = frozenset()
    """What `call` copies, for the function to overwrite."""


def is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def are_equal(a: Tensor, b: Tensor) -> bool:
    """A NaN equals a NaN."""
    return bool(((a == b) | (a.isnan() & b.isnan())).all())


def widened(tensor: Tensor, dtype: torch.dtype = torch.float64) -> Tensor:
    if not is_inexact(tensor):
        return tensor
    return tensor.to(dtype.to_complex() if tensor.is_complex() else dtype)


def normal_like(
    tensors: Iterable[Tensor], seed: int, last_axis: tuple[int, ...] = ()
) -> list[Tensor]:
    """The same values on any device, and whatever the default device is."""
    generator = torch.Generator("cpu").manual_seed(seed)
    return [
        torch.randn(x.shape + last_axis, dtype=x.dtype, device="cpu", generator=generator).to(
            x.device
        )
        for x in tensors
    ]


def _names_of(fn: Callable[..., Any], count: int) -> tuple[str, list[str]]:
    """Of the function, and of its arguments."""
    names = _names.argument_names(fn.forward if isinstance(fn, torch.nn.Module) else fn, count)
    if not (op := _operators.operator_of(fn)):
        return _names.function_name(fn), names
    own = _operators.operator_arguments(op)[:count]
    return _operators.operator_name(op), own + names[len(own) :]


def of_call(
    fn: Callable[..., Any], inputs: Any, only_marked: bool = False, masked: bool | None = None
) -> Flat:
    """With `only_marked`, a tensor is differentiable only if it requires grad, and a module is a
    function like any other. A sparse tensor is its stored values, unless `masked` is given."""
    if not callable(fn):
        raise TypeError(f"expected a function or a module, got {fn!r}")
    arguments = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    module = fn if isinstance(fn, torch.nn.Module) and not only_marked else None
    title, names = _names_of(fn, len(arguments))
    paths, structure = pytree.tree_flatten_with_path(arguments)
    values = [value for _, value in paths]
    only_marked = only_marked or any(isinstance(v, Tensor) and v.requires_grad for v in values)

    places, leaves = [], []
    rebuilders: dict[int, Callable[[Tensor], Tensor]] = {}
    for place, (path, value) in enumerate(paths):
        position = path[0].idx  # type: ignore[attr-defined]
        name = names[position] + pytree.keystr(path[1:])
        if not isinstance(value, Tensor):
            _refuse_hidden_inputs(value, name)
            continue
        differentiable = value.requires_grad if only_marked else is_inexact(value)
        if value.layout in _sparse.LAYOUTS and value.dtype in FLOATS:
            if differentiable and masked is not None:
                value, rebuilders[place] = _sparse.all_elements(value.detach(), masked)
            else:
                value, rebuilders[place] = _sparse.stored_values(value.detach())
                name += ".values()"
        if goes_through_engine(leaf := Leaf(name, position, value, differentiable)):
            places.append(place)
            leaves.append(leaf)
    parameters = [] if module is None else [*filter(goes_through_engine, parameters_of([module]))]

    def bind(function: Callable[..., Any]) -> Call:
        def call(tensors: Sequence[Tensor]) -> dict[str, Tensor]:
            given = list(values)
            for place, tensor in zip(places, tensors, strict=False):
                given[place] = rebuilders[place](tensor) if place in rebuilders else tensor
            args, rest = pytree.tree_unflatten(given, structure), tensors[len(places) :]
            if function is module:
                return named_outputs(function(*args))
            if module is None or not isinstance(function, torch.nn.Module):
                return named_outputs(function(*args, *rest))
            own = {leaf.name: tensor for leaf, tensor in zip(parameters, rest, strict=True)}
            return named_outputs(_call_module(function, own, args))

        return call

    leaves += parameters
    generators = [value for value in values if isinstance(value, torch.Generator)]
    known = [fn, _names.owner_of(fn), *values, *_names.variables_of(fn).values()]
    return Flat(
        title,
        _named_apart(leaves),
        bind(fn),
        bind,
        generators,
        modules=[each for each in known if isinstance(each, torch.nn.Module)],
    )


def require_gradient(flat: Flat) -> None:
    if not any(leaf.differentiable for leaf in flat.leaves):
        raise ValueError(
            "expected at least one floating-point or complex input that gets a gradient"
        )


def parameters_of(modules: Iterable[torch.nn.Module]) -> list[Leaf]:
    """Each once, under its first name."""
    found: dict[int, tuple[str, Tensor, list[Slot]]] = {}
    for module in modules:
        for prefix, part in module.named_modules():
            for name, tensor in part._parameters.items():
                if tensor is not None:
                    entry = f"{prefix}.{name}".lstrip("."), tensor, list[Slot]()
                    found.setdefault(id(tensor), entry)[2].append((part._parameters, name))
    return [Leaf(name, None, p, p.requires_grad, slots=slots) for name, p, slots in found.values()]


def with_leaves(flat: Flat, more: Sequence[Leaf]) -> Flat:
    """The function and its reference find these for themselves, in modules or in closures."""
    count = len(flat.leaves)

    def ignoring_more(call: Call) -> Call:
        return lambda tensors: call(tensors[:count])

    return replace(
        flat,
        leaves=_named_apart([*flat.leaves, *more]),
        call=ignoring_more(flat.call),
        bind=lambda function: ignoring_more(flat.bind(function)),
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
    *,
    retain_graph: bool = True,
    create_graph: bool = False,
    mode: Callable[[], AbstractContextManager[object]] | None = None,
) -> Sequence[Tensor | None]:
    """Leaves out the outputs that have no graph. `mode` is on in the backward functions."""
    pairs = [
        (y, v) for y, v in zip(outputs, upstream, strict=True) if y is not None and y.requires_grad
    ]
    if not pairs:
        return [None] * len(inputs)
    roots, seeds = zip(*pairs, strict=True)
    ends: list[Any] = [roots, inputs]
    with ExitStack() as stack:
        # As in training, where only the forward pass runs under autocast.
        for device in {y.device.type for y in roots} if torch._C._is_any_autocast_enabled() else ():
            stack.enter_context(torch.autocast(device, enabled=False))
        if mode:
            # Given tensors, grad() would itself go to the mode, and run with it switched off.
            ends = [list(map(torch.autograd.graph.get_gradient_edge, each)) for each in ends]
            stack.enter_context(mode())
        return torch.autograd.grad(
            ends[0], ends[1], seeds, retain_graph, create_graph, allow_unused=True
        )


def _named_apart(leaves: Sequence[Leaf]) -> list[Leaf]:
    names = _names.distinct(leaf.name for leaf in leaves)
    return [replace(leaf, name=name) for leaf, name in zip(leaves, names, strict=True)]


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


def goes_through_engine(leaf: Leaf) -> bool:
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


def named_outputs(results: Any) -> dict[str, Tensor]:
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
