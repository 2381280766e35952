"""Triton's tensors, made of arrays and of Python's numbers."""

from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from gradcheck.triton._builder import constant, handle
from gradcheck.triton._formats import Array, stored_as

_F32 = np.finfo(np.float32)


def tensor(values: Array, dtype: Any, is_block: bool) -> Any:
    """The interpreter holds a scalar as an array of one element."""
    if not is_block:
        return tl.tensor(handle(np.reshape(values, 1), dtype), dtype)
    return tl.tensor(handle(values, dtype), tl.block_type(dtype, list(values.shape)))


def plain(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value


def at_run_time(value: Any, dtype: Any = None) -> Any:
    """A number as a scalar, by default of the type that the compiler gives it. Else the value."""
    number = plain(value)
    if not isinstance(number, int | float):
        return number
    dtype = dtype or _type_of(number)
    if dtype.is_floating():
        return tl.tensor(constant(number, dtype), dtype)
    return tl.tensor(TensorHandle(np.array([number]).astype(stored_as(dtype)), dtype), dtype)


def _type_of(number: float) -> Any:
    if isinstance(number, bool):
        return tl.int1
    if isinstance(number, int):
        return tl.int32 if -(2**31) <= number < 2**31 else tl.int64 if number < 2**63 else tl.uint64
    size = abs(number)
    is_outside = 0 < size < float(_F32.smallest_normal) or float(_F32.max) < size < np.inf
    return tl.float64 if is_outside else tl.float32
