"""Functions that overwrite an argument or the upstream gradient by design. They get copies."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from gradcheck.torch import _flat
from gradcheck.torch._flat import Call, Flat, Leaf
from gradcheck.torch._state import State
from gradcheck.torch._strides import strided_copy, writable_copy
from gradcheck.torch._watching import Watching, named_arguments, tensors_in

UPSTREAM = "upstream"


def declared(flat: Flat, keys: Iterable[str | int]) -> Flat:
    """Each key is UPSTREAM, or an argument's name or position."""
    arguments = [leaf for leaf in flat.leaves if leaf.position is not None]
    names: set[str] = set()
    for key in keys:
        found = {leaf.name for leaf in arguments if _is_meant(leaf, key)} | ({key} & {UPSTREAM})
        if not found:
            known = ", ".join([*(leaf.name for leaf in arguments), UPSTREAM])
            raise ValueError(f"overwrites: {key!r} is no tensor argument; expected one of: {known}")
        names.update(map(str, found))
    return _with_copies(flat, names)


@dataclass(frozen=True)
class Writes:
    """By name, what one forward and one backward pass overwrite."""

    admitted: set[str]
    """Autograd is told of them, or an operator's schema has them."""
    silent: list[str]
    in_forward: set[str]

    def allowed_in(self, flat: Flat) -> Flat:
        return _with_copies(flat, self.admitted)


def observe(flat: Flat, state: State, inputs: list[Tensor]) -> Writes:
    """As far as the passes get."""
    given = [writable_copy(x, x) if x.is_leaf and x.requires_grad else x for x in inputs]
    watched = {x.name: y for x, y in zip(flat.leaves, given, strict=True) if x.position is not None}
    nodes = {name: x.grad_fn for name, x in watched.items()}
    before = {name: x.detach().clone() for name, x in watched.items()}
    upstream: list[Tensor] = []
    early: set[str] = set()
    with suppress(Exception), state.compiler.bypassed(), (schemas := _Schemas()):
        outputs = list(flat.call(given).values())
        # A forward pass may update a float that gets no gradient, such as a running mean.
        before |= {n: x.clone() for n, x in watched.items() if _is_state(x, nodes[n])}
        early = {name for name, x in watched.items() if not _flat.are_equal(x, before[name])}
        upstream = _flat.normal_like(outputs, 0)
        _flat.gradients(outputs, upstream, [x for x in inputs if x.requires_grad])
    admitted = {n for n, x in watched.items() if x.grad_fn is not nodes[n] or schemas.write(x)}
    changed = [name for name, x in watched.items() if not _flat.are_equal(x, before[name])]
    if any(map(schemas.write, upstream)):
        admitted.add(UPSTREAM)
    if not all(map(_flat.are_equal, upstream, _flat.normal_like(upstream, 0))):
        changed.insert(0, UPSTREAM)
    silent = [name for name in changed if name not in admitted]
    return Writes(admitted - flat.overwritten, silent, early)


def _is_meant(leaf: Leaf, key: str | int) -> bool:
    """A container's name stands for all that it holds."""
    return key in (leaf.name, leaf.position) or leaf.name.startswith((f"{key}[", f"{key}."))


def _is_state(tensor: Tensor, node: object) -> bool:
    return node is None and _flat.is_inexact(tensor)


def _with_copies(flat: Flat, names: Collection[str]) -> Flat:
    if not names:
        return flat
    chosen = {i for i, leaf in enumerate(flat.leaves) if leaf.name in names}

    def copying(call: Call) -> Call:
        def with_copies(tensors: Sequence[Tensor]) -> dict[str, Tensor]:
            outputs = call(
                [writable_copy(x, x) if i in chosen else x for i, x in enumerate(tensors)]
            )
            for y in outputs.values():
                if UPSTREAM in names and y.grad_fn is not None:
                    y.register_hook(lambda v: v if v is None else strided_copy(v, v.device))
            return outputs

        return with_copies

    return replace(
        flat,
        call=copying(flat.call),
        bind=lambda reference: copying(flat.bind(reference)),
        overwritten=flat.overwritten | set(names),
    )


class _Schemas(Watching):
    """Notes what custom operators say that they write. PyTorch's own say so to autograd."""

    enters_custom_ops = False

    def __init__(self) -> None:
        super().__init__()
        self._written: list[Tensor] = []

    def write(self, tensor: Tensor) -> bool:
        memory = tensor.untyped_storage().data_ptr()
        return any(each.untyped_storage().data_ptr() == memory for each in self._written)

    def see(
        self, func: Any, args: Sequence[Any], kwargs: dict[str, Any], run: Callable[[], Any]
    ) -> Any:
        if func.namespace != "aten":
            given = named_arguments(func, args, kwargs)
            written = [given.get(each.name) for each in func._schema.arguments if each.is_write]
            self._written += tensors_in(written)
        return run()
