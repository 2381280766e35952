"""Turns triton.language into its interpreted form, once and for good."""

import importlib
import inspect
import types
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.jit import JITFunction

from gradcheck import _launches
from gradcheck.triton import _folds, _source
from gradcheck.triton._builder import in_f64
from gradcheck.triton._formats import precision
from gradcheck.triton._libdevice import FUNCTIONS
from gradcheck.triton._values import at_run_time, plain, tensor

_Function = Callable[..., Any]


def interpret_language() -> None:
    libraries = _libdevices()
    modules = [tl, tl.core, tl.math, *libraries]
    before = [dict(vars(module)) for module in modules]
    # It patches the modules that it finds among a function's globals.
    interpreter._patch_lang(types.FunctionType((lambda: 0).__code__, {"tl": tl, "core": tl.core}))

    own: dict[str, _Function] = {
        "range": _source.loop_indices,
        "reduce": _folds.reduce,
        "associative_scan": _folds.associative_scan,
        "static_assert": _static_assert,
        **{name: _taking_f32(getattr(tl, name)) for name in ("dot", "div_rn", "sqrt_rn")},
        **dict.fromkeys(("cast", "to"), _with_any_rounding(tl.cast)),
    }
    for owner in (tl, tl.core, tl.math, tl.tensor):
        for name in own.keys() & vars(owner).keys():
            setattr(owner, name, own[name])
    tl.tensor.__index__ = lambda self: int(self.handle.data.item())
    tl.tensor.T = property(lambda self: self.trans(1, 0))
    for name, member in list(vars(tl.tensor).items()):
        if isinstance(member, JITFunction):  # Triton was imported for the compiler.
            setattr(tl.tensor, name, _as_method(member))
    for library in libraries:
        for name, member in list(vars(library).items()):
            if inspect.isfunction(member) and not name.startswith("_"):
                setattr(library, name, partial(_call_libdevice, name))

    for module, originals in zip(modules, before, strict=True):
        for name, original in originals.items():
            if getattr(module, name) is not original:
                _source.replacements[id(original)] = original, getattr(module, name)


def _libdevices() -> list[types.ModuleType]:
    found = []
    for backend in ("", ".cuda", ".hip"):
        with suppress(ImportError):
            found.append(importlib.import_module(f"triton.language.extra{backend}.libdevice"))
    # Triton loads a back end's package in a way of its own, which can leave two copies.
    return [
        *found,
        *(each.libdevice for each in vars(tl.extra).values() if hasattr(each, "libdevice")),
    ]


def _call_libdevice(name: str, *operands: Any) -> Any:
    if name not in FUNCTIONS:
        raise NotImplementedError(f"the interpreter has no libdevice.{name}")
    given = [at_run_time(each) for each in operands]
    floats = [each.dtype for each in given if each.dtype.is_floating()]
    dtype = max(floats, key=lambda each: each.primitive_bitwidth, default=given[0].dtype)
    values = in_f64(FUNCTIONS[name], *(each.handle for each in given))
    is_block = any(each.type.is_block() for each in given)
    return tensor(values, tl.int1 if values.dtype.kind == "b" else dtype, is_block)


def _static_assert(cond: Any, msg: str = "") -> None:
    if not cond:
        raise _launches.DoesNotCompile(f"a static assertion failed: {plain(msg)}")


def _taking_f32(function: _Function) -> _Function:
    """In a wide launch, a cast to f32 changes no value, and gives the type that is asked for."""

    def as_f32(value: Any) -> Any:
        if isinstance(value, tl.dtype) and value.is_standard_floating():
            return tl.float32
        is_float = isinstance(value, tl.tensor) and value.dtype.is_standard_floating()
        return value.to(tl.float32) if is_float else value

    def call(*args: Any, **kwargs: Any) -> Any:
        if not precision.is_wide:
            return function(*args, **kwargs)
        return function(*map(as_f32, args), **{name: as_f32(x) for name, x in kwargs.items()})

    return call


def _with_any_rounding(cast: _Function) -> _Function:
    """In a wide launch a cast rounds nothing, and one that was to narrow a value may widen it."""

    def call(
        input: Any, dtype: Any, fp_downcast_rounding: Any = None, bitcast: Any = False, **_: Any
    ) -> Any:
        return cast(input, dtype, None if precision.is_wide else fp_downcast_rounding, bitcast)

    return call


def _as_method(function: _Function) -> _Function:
    return lambda *args, **kwargs: function(*args, **kwargs)
