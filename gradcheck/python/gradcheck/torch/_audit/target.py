"""The kinds of op that an audit records, and what it can tell of each."""

import inspect
import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch
from torch.autograd import Function

from gradcheck import _audit, _names
from gradcheck._saved_failures import Address
from gradcheck.torch import _operators


@dataclass(frozen=True)
class Target:
    name: str
    fn: Callable[..., Any]
    identity: Hashable
    """The same for calls that run the same code."""
    source: str | None = None
    address: Address | None = None
    argument_names: Sequence[str] | None = None
    sees_into_containers: bool = True
    """Whether a tensor inside a list or a dict gets a gradient."""
    is_region: bool = False
    """It is a compiled function, whose outputs the audit does not see."""

    def names(self, count: int) -> list[str]:
        known = self.argument_names or _names.argument_names(self.fn, count)
        return [known[i] if i < len(known) else f"input{i}" for i in range(count)]


def of_callable(fn: Callable[..., Any]) -> Target:
    if not callable(fn):
        raise TypeError(f"expected the op, such as MyFunction.apply, got {fn!r}")
    owner = _names.owner_of(fn)
    if isinstance(owner, type) and issubclass(owner, Function):
        return of_function(owner)
    if op := _operators.operator_of(fn):
        return of_operator(op)
    return of_builtin(fn)


def of_function(cls: type[Function]) -> Target:
    backward = _operators.function_backward(cls)
    return Target(
        cls.__name__,
        cls.apply,
        (cls, cls.forward, backward),
        _names.source_of(backward),
        Address(cls.__module__, f"{cls.__qualname__}.apply"),
        sees_into_containers=False,
    )


def of_operator(op: Any) -> Target:
    packet = getattr(op, "overloadpacket", op)
    name = _operators.operator_name(op)
    backward = _operators.operator_backward(name)
    return Target(
        name,
        op,
        (packet, backward),
        _names.source_of(backward),
        Address(_registering_module(backward), f"ops.{name.replace('::', '.')}"),
        _operators.operator_arguments(op),
    )


def of_builtin(fn: Callable[..., Any]) -> Target:
    name = torch.overrides.resolve_name(fn)
    address = Address("torch", name.removeprefix("torch.")) if name else None
    return Target(name or _names.function_name(fn), fn, fn, address=address)


def of_region(frame: FrameType, graph: type[Function]) -> Target:
    """`graph` is the first that the region runs. Equal layers share it."""
    fn = frame.f_locals["fn"]
    plain = getattr(fn, "__wrapped__", fn)
    module = _names.owner_of(plain) or plain
    if isinstance(module, torch.nn.Module):
        name, plain, address = type(module).__name__, module.forward, None
    else:
        name = _names.function_name(plain)
        address = Address(plain.__module__, getattr(plain, "__qualname__", "<unnamed>"))
        # Under that name there may be only the function that was compiled.
        named = getattr(sys.modules.get(address.module), address.attribute, None)
        address = address if hasattr(named, "_torchdynamo_orig_callable") else None
    return Target(
        f"compiled {name}",
        frame.f_locals["self"](fn),
        graph,
        _names.source_of(plain),
        address,
        _names.argument_names(plain, len(frame.f_locals["args"])),
        is_region=True,
    )


def compiled_frame() -> FrameType | None:
    """That of the outermost call of a compiled function."""
    found = [
        frame
        for frame in _audit.frames()
        if frame.f_code.co_name == "compile_wrapper"
        and frame.f_globals["__name__"] == "torch._dynamo.eval_frame"
    ]
    return found[-1] if found else None


def is_of_compiler(cls: type[Function]) -> bool:
    return cls.__name__ in ("CompiledFunction", "ApplyTemplate") and _is_in_pytorch(cls)


def is_pytorchs_own(cls: type[Function]) -> bool:
    """As a checkpoint is. The Function that it makes of a custom op is not."""
    return _is_in_pytorch(cls) and not _operators.is_generated(cls) and not is_of_compiler(cls)


def _is_in_pytorch(cls: type[Function]) -> bool:
    with suppress(AttributeError):
        return bool(inspect.unwrap(cls.backward).__module__.startswith("torch."))
    return False


def _registering_module(backward: Any) -> str:
    """For an op with no backward in Python, the caller's module has it registered."""
    if module := getattr(backward, "__module__", None):
        return str(module)
    names = (str(frame.f_globals.get("__name__")) for frame in _audit.frames())
    return next((n for n in names if n.partition(".")[0] not in ("torch", "gradcheck")), "torch")
