"""Lets a check run what torch.compile makes, or go round it, and then undoes what it compiled."""

import copy
import importlib
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from types import CodeType
from typing import Any

import torch

from gradcheck.torch import _versions

_NO_LIMIT = 2**30


class Compiler:
    """Stands between each compiled function that the check calls and the compiler."""

    def __init__(self, stack: ExitStack) -> None:
        """`stack` ends with the check."""
        self.is_used = False
        self._stack, self._thread = stack, threading.get_ident()
        self._is_attached = self._is_bypassed = self._has_compiled = False
        self._awaits_code = self._has_missed = False
        self._touched: set[int] = set()
        # It imports the compiler in mid-call, which would trace the modes that watch it, and abort.
        if "torch.nn.attention.flex_attention" in sys.modules:
            importlib.import_module("torch._dynamo")
        self._attach()

    @property
    def has_fallen_back(self) -> bool:
        """Whether a compiled function was called, and none of its compiled code ran."""
        return self._has_missed or self._awaits_code

    @contextmanager
    def bypassed(self, is_bypassed: bool = True) -> Iterator[None]:
        """Compiled functions run eagerly. Under a mode, they would stay eager for good."""
        before, self._is_bypassed = self._is_bypassed, is_bypassed or self._is_bypassed
        try:
            with _needing_no_compiled_frame() if self._is_bypassed else nullcontext():
                yield
        finally:
            self._is_bypassed = before

    def attach_if_just_imported(self) -> bool:
        """Importing the compiler takes seconds, so that is left to the function. If it did, the
        call has to be repeated."""
        if self._is_attached or not self._attach():
            return False
        torch._dynamo.reset()
        return True

    def _attach(self) -> bool:
        frames: Any = sys.modules.get("torch._dynamo.eval_frame")
        if frames is None:
            return False
        from_stance = frames._callback_from_stance

        def callback_for(given: Any) -> Any:
            callback = from_stance(given)
            is_ours = threading.get_ident() == self._thread or _is_in_backward_pass()
            return self._entered(callback) if is_ours and callback is not None else callback

        frames._callback_from_stance = callback_for
        self._stack.callback(setattr, frames, "_callback_from_stance", from_stance)
        self._is_attached = True
        return True

    def _entered(self, callback: Any) -> Any:
        self.is_used = True
        if self._is_bypassed:
            return None
        if not self._has_compiled:
            self._prepare()
        self._has_missed, self._awaits_code = self.has_fallen_back, True
        if callback is False:  # It only runs what is compiled already.
            return callback

        def compile_frame(frame: Any, *arguments: Any, **keywords: Any) -> Any:
            if id(frame.f_code) not in self._touched:
                self._touched.add(id(frame.f_code))
                self._stack.callback(_undoing(frame.f_code, arguments[1].get("_id")))
            compiled = callback(frame, *arguments, **keywords)
            self._awaits_code &= compiled.guarded_code is None
            # Else a frame that it gives up on would be skipped in the caller's calls too.
            compiled.apply_to_code &= (
                not _cache_of(frame.f_code) or compiled.guarded_code is not None
            )
            return compiled

        # The cache is searched by back end.
        compile_frame._torchdynamo_orig_backend = callback  # type: ignore[attr-defined]
        return compile_frame

    def _prepare(self) -> None:
        _versions.require_compiler_hooks("checking a compiled function")
        self._has_compiled = True
        # What a check compiles is taken back, so it must not run into the caller's limits.
        self._stack.enter_context(
            torch._dynamo.config.patch(
                recompile_limit=_NO_LIMIT, accumulated_recompile_limit=_NO_LIMIT
            )
        )
        set_hook = torch._C._dynamo.eval_frame.set_guard_complete_hook

        def on_lookup(is_hit: bool) -> bool:
            is_hit = previous(is_hit) if previous else is_hit
            self._awaits_code &= not is_hit
            return is_hit

        previous: Any = set_hook(on_lookup)  # type: ignore[arg-type]
        self._stack.callback(set_hook, previous)


@contextmanager
def _needing_no_compiled_frame() -> Iterator[None]:
    """Newer versions raise if `fullgraph=True` compiled nothing, unless a caller is counting."""
    frames = torch._C._dynamo.eval_frame
    set_count = getattr(frames, "set_fullgraph_compiled_frame_count", lambda count: count)
    before = set_count(0)
    try:
        yield
    finally:
        set_count(before)


def _is_in_backward_pass() -> bool:
    """Autograd has a thread for each GPU."""
    return bool(torch._C._current_graph_task_id() != -1)


def _cache_of(code: CodeType) -> list[Any]:
    return torch._C._dynamo.eval_frame._debug_get_cache_entry_list(code)


def _undoing(code: CodeType, frame_id: int | None) -> Callable[[], None]:
    """Gives what puts back the compiler's knowledge of `code` as it is now."""
    from torch._dynamo import convert_frame, guards, pgo

    known = [entry.guard_manager for entry in _cache_of(code)]
    compilations = convert_frame.FRAME_COMPILE_COUNTER.get(frame_id, 0)  # type: ignore[arg-type]
    # The shapes that it has seen, which decide whether it compiles for dynamic ones.
    place = pgo.CodeId.make(code)
    shapes = copy.deepcopy(pgo.get_code_state().get(place))

    def undo() -> None:
        pgo.get_code_state().pop(place, None)
        if shapes is not None:
            pgo.get_code_state()[place] = shapes
        if frame_id is not None:
            convert_frame.FRAME_COMPILE_COUNTER[frame_id] = compilations
        if not known:
            torch._C._dynamo.eval_frame.reset_code(code)
            return
        # A single entry cannot be removed, only voided. One that is tied to an object which no
        # frame has does not count as a recompilation.
        for entry in _cache_of(code):
            guard = entry.guard_manager
            if isinstance(guard, guards.DeletedGuardManagerWrapper) or any(
                guard is each for each in known
            ):
                continue
            void = guards.DeletedGuardManagerWrapper("it was compiled for a gradient check")
            void.id_matched_objs = {"<gradcheck>": weakref.ref(Compiler)}
            if invalidate := getattr(torch._C._dynamo.eval_frame, "_invalidate_cache_entry", None):
                invalidate(guard, void)
            elif guard.extra_state is not None:
                guard.extra_state.invalidate(entry, void)

    return undo
