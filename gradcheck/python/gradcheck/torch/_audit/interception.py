"""Sees each call of a custom op and each backward pass, on any thread, and changes none."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol, TypeVar
from unittest.mock import patch

import torch
from torch._C._dynamo import eval_frame
from torch.autograd.function import _SingleLevelFunction
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

from gradcheck.torch import _versions
from gradcheck.torch._audit import bound_applies

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OWN_NAMESPACES = ("aten", "prims", "prim", "profiler", "c10d", "_c10d_functional", "inductor")
Finish = Callable[[Any], None]


class Observer(Protocol):
    def begin_call(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Finish | None:
        """`op` is a Function's class, an operator or a function of PyTorch's. What this gives is
        called with the outputs, which are None if the op raised."""

    def around_backward(self, roots: Sequence[Any], creates_graph: bool) -> Any:
        """A context manager."""


def _left_by_compiler(and_callees: bool) -> Callable[[_Function], _Function]:
    """After a graph break, the compiler would take the audit's code for the user's."""

    def mark(function: _Function) -> _Function:
        if not _versions.HAS_COMPILER_HOOKS:
            return function
        action: Any = eval_frame._FrameAction
        strategy: Any = eval_frame._FrameExecStrategy
        inner = action.SKIP if and_callees else action.DEFAULT
        eval_frame.set_code_exec_strategy(function.__code__, strategy(action.SKIP, inner))
        return function

    return mark


@contextmanager
def unseen() -> Iterator[None]:
    """By the user's modes, such as a selective checkpoint's, which counts operators."""
    with torch._C.DisableTorchFunction(), _disable_current_modes():
        yield


@_left_by_compiler(and_callees=True)
def _quietly(function: Callable[..., Any], *args: Any) -> Any:
    with unseen():
        return function(*args)


@_left_by_compiler(and_callees=False)
def _observed(observer: Observer, op: Any, run: Any, args: Any, kwargs: Any) -> Any:
    finish = _quietly(observer.begin_call, op, args, kwargs) if torch.is_grad_enabled() else None
    outputs = None
    try:
        outputs = run(*args, **kwargs)
    finally:
        if finish:
            _quietly(finish, outputs)
    return outputs


_left_by_compiler(and_callees=False)(bound_applies.apply)


@contextmanager
def intercepting(observer: Observer, builtin: bool) -> Iterator[None]:
    _versions.require_compiler_hooks("an audit")
    # Function.apply looks this one up in each call.
    apply = inspect.getattr_static(_SingleLevelFunction, "apply")

    @_left_by_compiler(and_callees=False)
    def applying(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
        return _observed(observer, cls, apply.__get__(None, cls), args, kwargs)

    def calling(call: Any) -> Any:
        @_left_by_compiler(and_callees=False)
        def __call__(op: Any, /, *args: Any, **kwargs: Any) -> Any:
            name = getattr(op, "_qualified_op_name", None) or op._name
            if name.partition("::")[0] in _OWN_NAMESPACES:
                return call(op, *args, **kwargs)
            return _observed(observer, op, call.__get__(op), args, kwargs)

        return __call__

    with ExitStack() as stack:
        stack.enter_context(patch.object(_SingleLevelFunction, "apply", classmethod(applying)))
        stack.enter_context(bound_applies.looked_up_late())
        for kind in (torch._ops.OpOverload, torch._ops.OpOverloadPacket):
            stack.enter_context(patch.object(kind, "__call__", calling(kind.__call__)))
        stack.enter_context(backward_passes(lambda r, graph, _: observer.around_backward(r, graph)))
        if builtin:
            stack.enter_context(_Builtins(observer))
        yield


def backward_passes(around: Callable[[Sequence[Any], bool, bool], Any]) -> Any:
    """`around` takes the roots, whether the pass creates a graph, and whether it sets `.grad`."""
    run: Any = torch.autograd._engine_run_backward  # type: ignore[attr-defined]

    @_left_by_compiler(and_callees=True)
    def running(
        roots: Any, seeds: Any, retains: bool, creates: bool, *rest: Any, **more: Any
    ) -> Any:
        with around(roots, creates, more.get("accumulate_grad", False)):
            return run(roots, seeds, retains, creates, *rest, **more)

    return patch.object(torch.autograd, "_engine_run_backward", running)


class _Builtins(TorchFunctionMode):
    def __init__(self, observer: Observer) -> None:
        super().__init__()
        self._observer = observer

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_compiling() or func in _NO_OPS or func.__name__ == "__get__":
            return func(*args, **kwargs or {})
        return _observed(self._observer, func, func, args, kwargs or {})


_NO_OPS = (torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad)
