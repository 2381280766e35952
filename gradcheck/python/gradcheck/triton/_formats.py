"""How the interpreter holds and rounds each of Triton's dtypes."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import triton.language as tl

Array: TypeAlias = np.ndarray[Any, Any]
NumpyType: TypeAlias = np.dtype[Any]

_FLOATS: dict[str, NumpyType] = {
    "fp16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "fp32": np.dtype(np.float32),
    "fp64": np.dtype(np.float64),
}
_QUANTISED: dict[str, NumpyType] = {
    "fp8e4nv": np.dtype(ml_dtypes.float8_e4m3fn),
    "fp8e5": np.dtype(ml_dtypes.float8_e5m2),
    "fp8e4b8": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "fp8e5b16": np.dtype(ml_dtypes.float8_e5m2fnuz),
}
_STORED: dict[str, NumpyType] = {
    **_FLOATS,
    **_QUANTISED,
    "int1": np.dtype(np.bool_),
    **{name: np.dtype(name) for n in (8, 16, 32, 64) for name in (f"int{n}", f"uint{n}")},
}
_ADDRESS = np.dtype(np.uint64)


@dataclass
class Precision:
    is_wide: bool = False
    """Each float is held in f64, whatever Triton's type for it is. Only memory is narrower."""


precision = Precision()


def stored_as(dtype: Any) -> NumpyType:
    """In memory. `dtype` is a scalar, a pointer or a block."""
    scalar = dtype.scalar
    if isinstance(scalar, tl.pointer_type):
        return _ADDRESS
    if scalar.name not in _STORED:
        raise NotImplementedError(f"the interpreter has no {scalar.name}")
    return _STORED[scalar.name]


def held_as(dtype: Any) -> NumpyType:
    """In a register."""
    if precision.is_wide and dtype.scalar.name in _FLOATS:
        return _FLOATS["fp64"]
    return stored_as(dtype)


def is_float(dtype: NumpyType) -> bool:
    return dtype.kind not in "biu"


def converted(values: Array, to: NumpyType, toward_zero: bool = False) -> Array:
    """As a GPU converts: to the nearest even, and saturating into integers and 8-bit floats."""
    if values.dtype == to:
        return values
    if not is_float(values.dtype) or to.kind == "b":
        return values.astype(to)
    if not is_float(to):
        return _saturated_integers(values.astype(np.float64), to)
    if values.itemsize < 4:
        values = values.astype(np.float32)
    if to.itemsize == 1:
        largest = float(ml_dtypes.finfo(to).max)
        values = np.clip(values, -largest, largest)
    rounded = values.astype(to)
    if not toward_zero:
        return rounded
    grew = np.abs(rounded.astype(values.dtype)) > np.abs(values)
    return (bits_of(rounded) - grew).view(to)


def bits_of(values: Array) -> Array:
    return values.view(f"u{values.itemsize}")


def _saturated_integers(values: Array, to: NumpyType) -> Array:
    limits = np.iinfo(to)
    inside = np.where((values > limits.min) & (values < limits.max), values, 0).astype(to)
    inside[values >= limits.max] = limits.max
    inside[values <= limits.min] = limits.min
    return inside
