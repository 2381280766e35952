"""Operators and Functions by the names that their authors gave them."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.autograd import Function
from torch.autograd.graph import Node

from gradcheck import _names

_GENERATED = "GeneratedBackwardFor_"


def operator_of(fn: Any) -> Any:
    """The `torch.ops` entry that a function is, or that `custom_op` made of it. Or None."""
    if isinstance(fn, torch._library.custom_ops.CustomOpDef):
        return fn._opoverload
    return fn if isinstance(fn, torch._ops.OpOverload | torch._ops.OpOverloadPacket) else None


def operator_name(op: Any) -> str:
    return str(getattr(op, "overloadpacket", op)._qualified_op_name)


def operator_arguments(op: Any) -> list[str]:
    """Empty if it has several overloads."""
    is_packet = isinstance(op, torch._ops.OpOverloadPacket)
    overloads = [getattr(op, each) for each in op.overloads()] if is_packet else [op]
    return [each.name for each in overloads[0]._schema.arguments] if len(overloads) == 1 else []


def operator_backward(name: str) -> Any:
    """None unless it is written in Python."""
    definition: Any = torch._library.custom_ops.OPDEFS.get(name)
    return definition and definition._backward_fn


def function_backward(cls: type[Function]) -> Any:
    return cls.backward if cls.backward is not Function.backward else cls.vjp


def is_generated(cls: type[Function]) -> bool:
    """It is the Function that PyTorch makes of a custom op."""
    return cls.__name__.startswith(_GENERATED)


def backward_sources(nodes: Iterable[Node]) -> dict[str, str]:
    """By name, where each backward of the graph is that a user wrote in Python."""
    backwards = {}
    for cls in filter(None, (getattr(node, "_forward_cls", None) for node in nodes)):
        if not is_generated(cls):
            backwards[cls.__name__] = function_backward(cls)
            continue
        for name in list(torch._library.custom_ops.OPDEFS):
            if cls.__name__ == f"{_GENERATED}{name.replace('::', '_')}_default":
                backwards[name] = operator_backward(name)
    return {
        name: source
        for name, backward in backwards.items()
        if (source := _names.source_of(backward))
        and not getattr(backward, "__module__", "").startswith("torch.")
    }
