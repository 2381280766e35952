"""Makes a Function's `apply` look up the one that an audit patches, even if it is all C++."""

import gc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import BuiltinMethodType, CellType
from typing import Any
from unittest.mock import patch

import torch
from torch.autograd import Function

_OWN_APPLY = vars(Function)["apply"]
ARE_NATIVE = not isinstance(_OWN_APPLY, classmethod)


def apply(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    """It holds no audit, so one that is bound during an audit can outlive it."""
    if torch._C._are_functorch_transforms_active():
        return _OWN_APPLY.__get__(None, cls)(*args, **kwargs)
    return super(Function, cls).apply(*args, **kwargs)


@contextmanager
def looked_up_late() -> Iterator[None]:
    """That goes for an earlier `op = Op.apply` too, unless it is a local variable or in a tuple."""
    with ExitStack() as stack:
        if ARE_NATIVE:
            stack.enter_context(patch.object(Function, "apply", classmethod(apply)))
            for put, bound in list(_bindings()):
                put(apply.__get__(bound.__self__))
                stack.callback(put, bound)
        yield


def _is_bound_apply(value: Any) -> bool:
    return (
        type(value) is BuiltinMethodType
        and value.__name__ == "apply"
        and isinstance(value.__self__, type(Function))
    )


def _bindings() -> Iterator[tuple[Callable[[Any], None], Any]]:
    """Each variable or attribute that holds one, as a function that sets it, and its value."""
    methods = [each for each in gc.get_objects() if _is_bound_apply(each)]
    for holder in gc.get_referrers(*methods) if methods else ():
        if isinstance(holder, CellType):
            yield partial(setattr, holder, "cell_contents"), holder.cell_contents
            continue
        names = holder if isinstance(holder, dict) else getattr(holder, "__dict__", {})
        # A class caches its attributes, so its dict must not be written to.
        owners = gc.get_referrers(names) if "__module__" in names else ()
        put = next((partial(setattr, x) for x in owners if isinstance(x, type)), names.__setitem__)
        for name, value in list(names.items()):
            if _is_bound_apply(value):
                yield partial(put, name), value
