"""Names for a function and its arguments, for reports."""

import functools
import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

_ARGUMENT_NAMES = "gradcheck_argument_names"


def function_name(function: Callable[..., Any]) -> str:
    if isinstance(function, functools.partial):
        return function_name(function.func)
    if isinstance(owner := owner_of(function), type):
        return owner.__name__
    return str(getattr(function, "__name__", type(function).__name__))


def owner_of(function: Callable[..., Any]) -> object:
    """What a method is bound to, or None."""
    if isinstance(function, functools.partial):
        return owner_of(function.func)
    return getattr(function, "__self__", None)


def variables_of(function: Callable[..., Any]) -> dict[str, Any]:
    """What a function names from its closure and its module, or a partial one has bound."""
    if isinstance(function, functools.partial):
        bound = {f"argument{k}": value for k, value in enumerate(function.args)}
        return {**variables_of(function.func), **bound, **function.keywords}
    if not inspect.isfunction(function := inspect.unwrap(function)):
        return {}
    code = function.__code__
    found = {name: function.__globals__.get(name) for name in code.co_names}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It is not assigned yet.
            found[name] = cell.cell_contents
    return found


def argument_names(function: Callable[..., Any], count: int) -> list[str]:
    if names := getattr(function, _ARGUMENT_NAMES, None):
        return list(names)
    # An autograd.Function's apply takes the arguments of its forward.
    forward = getattr(owner_of(function), "forward", None)
    is_apply = forward is not None and getattr(function, "__name__", "") == "apply"
    try:
        parameters = list(
            inspect.signature(forward if forward and is_apply else function).parameters.values()
        )
    except (TypeError, ValueError):
        parameters = []
    # Its forward takes a context first, unless the class has a setup_context of its own.
    setups = [
        each for each in getattr(owner_of(function), "__mro__", ()) if "setup_context" in vars(each)
    ]
    if is_apply and parameters and len(setups) == 1:
        del parameters[0]
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [names[i] if i < len(names) else f"input{i}" for i in range(count)]


def renamed(
    function: Callable[..., Any], name: str, arguments: Iterable[str]
) -> Callable[..., Any]:
    """With these names for reports."""

    def call(*values: Any) -> Any:
        return function(*values)

    call.__name__ = call.__qualname__ = name
    vars(call)[_ARGUMENT_NAMES] = list(arguments)
    return call


def source_of(function: Any) -> str | None:
    """The file and line of its definition."""
    code = getattr(inspect.unwrap(function), "__code__", None) if function else None
    return f"{code.co_filename}:{code.co_firstlineno}" if code else None


def short_dtype(dtype: object) -> str:
    """As reports have it: "bf16" for torch.bfloat16."""
    return (
        str(dtype)
        .removeprefix("torch.")
        .removesuffix("fn")
        .replace("float", "f")
        .replace("complex", "c")
    )


def distinct(names: Iterable[str]) -> list[str]:
    """With a prime after each name that is taken."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "'"
        taken[name] = None
    return list(taken)
