"""Keeps an op that is being checked from touching the rest of the job."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from gradcheck.torch._audit import graph, interception
from gradcheck.torch._audit.call import is_plain
from gradcheck.torch._watching import Watching, named_arguments, tensors_in


class Refused(BaseException):
    """The op cannot be checked by itself. No handler of the op's or of a check's takes it."""


class SideEffects(Watching):
    """What one run writes that it did not make, and the generators that it draws from."""

    def __init__(self) -> None:
        super().__init__()
        self.generators: dict[int, tuple[torch.Generator, Tensor]] = {}
        self._own: set[StorageWeakRef] = set()
        self._read: set[StorageWeakRef] = set()
        self._written: dict[tuple[Any, ...], tuple[Tensor, Tensor]] = {}

    def own(self, tensors: Iterable[Tensor]) -> None:
        self._own.update(map(_memory, filter(is_plain, tensors)))

    def has_read(self, tensor: Tensor) -> bool:
        return _memory(tensor) in self._read

    def undo(self) -> None:
        with interception.unseen():
            for tensor, before in reversed(self._written.values()):
                tensor.copy_(before)

    def restore_generators(self) -> None:
        for generator, state in self.generators.values():
            generator.set_state(state)

    @contextmanager
    def watching(self) -> Iterator[None]:
        with self, interception.backward_passes(self._guarding):
            yield

    def see(
        self, func: Any, args: Sequence[Any], kwargs: dict[str, Any], run: Callable[[], Any]
    ) -> Any:
        given = named_arguments(func, args, kwargs)
        if isinstance(generator := given.get("generator"), torch.Generator):
            key: Any = generator._cdata  # type: ignore[attr-defined]
            self.generators.setdefault(key, (generator, generator.get_state()))
        written = [given.get(each.name) for each in func._schema.arguments if each.is_write]
        for x in filter(is_plain, tensors_in(written)):
            key = x.data_ptr(), x.shape, x.stride()
            if _memory(x) not in self._own and key not in self._written:
                self._written[key] = x.data, x.detach().clone()
        result = run()
        read = set(map(_memory, filter(is_plain, tensors_in(given))))
        self._read |= read
        self.own(y for y in tensors_in(result) if is_plain(y) and _memory(y) not in read)
        return result

    @contextmanager
    def _guarding(self, roots: Sequence[Any], _: bool, sets_grad: bool) -> Iterator[None]:
        leaves = [getattr(node, "variable", None) for node in graph.nodes_behind(roots)]
        if sets_grad and any(_memory(x) not in self._own for x in tensors_in(leaves)):
            raise Refused("like a checkpoint, it runs a backward pass into the model's parameters")
        yield


@contextmanager
def without_collectives() -> Iterator[None]:
    """A collective of this thread, or of a backward pass, raises before it waits for any rank."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        yield
        return
    thread, key = threading.get_ident(), torch.DispatchKey.BackendSelect

    def guard(op: Any, keys: Any, *args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() == thread or torch._C._current_graph_task_id() != -1:
            raise Refused(f"it runs a collective ({op.name()})")
        return op.redispatch(keys.remove(key), *args, **kwargs)

    library = torch.library.Library("c10d", "IMPL")
    try:
        for name in torch._C._dispatch_get_all_op_names():
            if name.startswith("c10d::"):
                packet, _, overload = name.removeprefix("c10d::").partition(".")
                op = getattr(getattr(torch.ops.c10d, packet), overload or "default")
                library.impl(op, partial(guard, op), key.name, with_keyset=True)
        yield
    finally:
        library._destroy()


def _memory(tensor: Tensor) -> StorageWeakRef:
    return StorageWeakRef(tensor.untyped_storage())
