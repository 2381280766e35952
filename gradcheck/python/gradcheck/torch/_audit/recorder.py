"""Groups a step's calls by op and shape, and keeps the first of each group."""

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from gradcheck import _audit, _names
from gradcheck._audit import Settings, Site
from gradcheck.torch import _flat, _state
from gradcheck.torch._audit import graph, interception, target
from gradcheck.torch._audit.call import Call, bytes_of, can_be_kept, copy_of, is_plain, signature_of
from gradcheck.torch._audit.interception import Finish
from gradcheck.torch._audit.readers import Use, watching_readers
from gradcheck.torch._audit.target import Target
from gradcheck.torch._watching import tensors_in


@dataclass
class Group:
    site: Site
    target: Target | None = None
    call: Call | None = None
    why_not: str | None = None
    """If there is no call."""
    signature: Hashable = None
    other_numbers: int = 0
    """The calls that it stands for, though they had other numbers among their arguments."""


class _Depth(threading.local):
    in_op = 0


class Recorder:
    def __init__(self, settings: Settings, after_step: Callable[[], None] = lambda: None) -> None:
        """A step ends with a backward pass that is part of no other, and creates no graph."""
        self.settings = settings
        self._after_step = after_step
        self._variants: dict[Hashable, dict[Hashable, Group]] = {}
        self._views: set[Hashable] = set()
        self._room = settings.memory_limit
        self._key = object()
        self._depth = _Depth()
        self._region: FrameType | None = None
        self._stack = ExitStack()

    @property
    def groups(self) -> list[Group]:
        return [group for each in self._variants.values() for group in each.values()]

    def __enter__(self) -> "Recorder":
        self._stack.enter_context(interception.intercepting(self, self.settings.builtin))
        return self

    def __exit__(self, *exception: Any) -> None:
        self._region = None
        self._stack.close()

    def begin_call(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Finish | None:
        if _state.is_held() or torch.compiler.is_compiling():
            return None
        if not any(x.requires_grad for x in tensors_in((args, kwargs))):
            return None
        if isinstance(op, type) and issubclass(op, Function) and target.is_pytorchs_own(op):
            return None
        claim = graph.claiming(self._key, (args, kwargs))
        record = None if self._depth.in_op else self._begin_outermost(op, args, kwargs)
        self._depth.in_op += 1

        def finish(outputs: Any) -> None:
            self._depth.in_op -= 1
            nodes = claim(outputs)
            if record and nodes:
                record(outputs, nodes)

        return finish

    @contextmanager
    def around_backward(self, roots: Sequence[Any], creates_graph: bool) -> Iterator[None]:
        if _state.is_held() or torch.compiler.is_compiling():
            yield
            return
        is_outermost = torch._C._current_graph_task_id() == -1 and not self._depth.in_op
        self._region = None
        with interception.unseen():
            nodes = graph.nodes_behind(roots)
            for name, why in graph.unclaimed(self._key, nodes):
                self._list(name, why)
        with watching_readers(self._key, nodes):
            del nodes
            yield
        if is_outermost and not creates_graph:
            self._after_step()

    def _begin_outermost(
        self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Callable[[Any, list[Any]], None] | None:
        """Gives what records the call, once it has made nodes."""
        is_builtin = False
        if not isinstance(op, type):
            is_builtin = not isinstance(op, torch._ops.OpOverload | torch._ops.OpOverloadPacket)
            called = target.of_builtin(op) if is_builtin else target.of_operator(op)
        elif not issubclass(op, Function):
            self._list(op.__name__.removesuffix("Generated"), "it ran under torch.func")
            return None
        elif target.is_of_compiler(op):
            frame = target.compiled_frame()
            if frame is None:
                self._list(op.__name__, "it was compiled, and not called through torch.compile")
            if frame is None or frame is self._region:
                return None
            self._region, called = frame, target.of_region(frame, op)
            args, kwargs = frame.f_locals["args"], frame.f_locals["kwargs"]
        else:
            called = target.of_function(op)

        kinds, numbers = signature_of(args, kwargs)
        key, values = (called.identity, kinds), [*args, *kwargs.values()]
        if key in self._views:
            return None
        variants = self._variants.get(key, {})
        is_new = numbers not in variants and len(variants) < _audit.MOST_VARIANTS
        if is_new:
            group = self._new_group(called, args, kwargs)
            group.signature = kinds, numbers
        else:
            group = variants.get(numbers) or next(iter(variants.values()))
        use = Use(group.call, [] if called.is_region else values)
        # A checkpoint that is not reentrant makes its calls again, and throws their graph away.
        is_repeat = torch._C._current_graph_task_id() != -1 and graph.saves_through_hooks()

        def record(outputs: Any, nodes: list[Any]) -> None:
            if is_builtin and graph.are_views(outputs, values):
                self._views.add(key)
                return
            if is_new:
                self._variants.setdefault(key, {})[numbers] = group
                self._room -= bytes_of(group.call.values) if group.call else 0
            group.site.calls += is_new or not is_repeat
            group.other_numbers += not is_repeat and numbers not in self._variants[key]
            if group.call and not called.is_region:
                use.made(self._key, outputs, nodes)
                for name, y in _flat.named_outputs(outputs).items():
                    if y.requires_grad and y.grad_fn in nodes:
                        y.register_hook(partial(self._see_upstream, group.call, name, is_new))

        return record

    def _new_group(self, called: Target, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Group:
        tensors = list(tensors_in((args, kwargs)))
        floats = [x for x in tensors if x.dtype in _flat.FLOATS]
        moving = [x for x in floats if x.requires_grad] or floats
        site = Site(
            op=called.name,
            source=called.source,
            call_site=_audit.call_site(),
            module_path=_module_path(),
            shapes=tuple(tuple(x.shape) for x in tensors if can_be_kept(x)),
        )
        if moving:
            site.dtype = _names.short_dtype(min(moving, key=Tensor.element_size).dtype)
            site.device = str(moving[0].device) if moving[0].is_cuda else "cpu"
        if self.settings.skips(called.name):
            return Group(site)
        if odd := [type(x).__name__ for x in tensors if not can_be_kept(x)]:
            return Group(site, why_not=f"it takes a {odd[0]} that is not an ordinary tensor")
        if bytes_of(tensors) > self._room:
            return Group(site, why_not="its arguments would not fit in the memory limit")
        return Group(site, called, Call.of(args, kwargs, called.sees_into_containers))

    def _see_upstream(self, call: Call, name: str, is_own: bool, gradient: Tensor | None) -> None:
        if gradient is None or _state.is_held():
            return
        if name not in call.used:
            call.used.append(name)
        with interception.unseen():
            is_wanted = is_own and name not in call.upstream and is_plain(gradient)
            if is_wanted and bytes_of(gradient) <= self._room:
                self._room -= bytes_of(gradient)
                call.upstream[name] = copy_of(gradient)

    def _list(self, op: str, why: str) -> None:
        site = Site(op=op, call_site=_audit.call_site())
        groups = self._variants.setdefault((op, why), {})
        groups.setdefault(None, Group(site, why_not=why)).site.calls += 1


def _module_path() -> str | None:
    calls = (frame for frame in _audit.frames() if frame.f_code.co_name == "_call_impl")
    found = [each.f_locals.get("self") for each in calls]
    modules = [each for each in found if isinstance(each, torch.nn.Module)]
    for root in reversed(modules):
        for path, part in root.named_modules():
            if part is modules[0]:
                return path or type(root).__name__
    return None
