"""Containers that a framework's pytrees treat as leaves, though they may hold tensors."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any


def contents(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """What lies at the bottom of dataclasses, mappings, lists and tuples, each with its name."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        parts = {f".{f.name}": getattr(value, f.name, None) for f in dataclasses.fields(value)}
    elif isinstance(value, Mapping):
        parts = {f"[{key!r}]": part for key, part in value.items()}
    elif isinstance(value, list | tuple):
        parts = {f"[{k}]": part for k, part in enumerate(value)}
    else:
        yield name, value
        return
    for suffix, part in parts.items():
        yield from contents(part, name + suffix)
