"""The interpreter's instructions, with a GPU's arithmetic."""

from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton._C.libtriton import ir
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

from gradcheck.triton._formats import Array, converted, held_as, is_float, stored_as
from gradcheck.triton._libdevice import FUNCTIONS
from gradcheck.triton._memory import Memory

_Ufunc = Callable[..., Array]
_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)


def handle(values: Array, dtype: Any) -> Any:
    """Rounds the values to the dtype."""
    return TensorHandle(converted(values, held_as(dtype)), dtype.scalar)


def constant(value: float, dtype: Any) -> Any:
    return handle(np.array([value], np.float64), dtype)


def in_f64(function: _Ufunc, *operands: Any) -> Array:
    return function(*(each.data.astype(np.float64) for each in operands))


class Builder(InterpreterBuilder):  # type: ignore[misc]
    """Arguments that only a compiler reads differ between versions, and are taken as `*_`."""

    memory: Memory

    def get_fp16(self, value: float) -> Any:
        return constant(value, tl.float16)

    def get_bf16(self, value: float) -> Any:
        return constant(value, tl.bfloat16)

    def get_fp32(self, value: float) -> Any:
        return constant(value, tl.float32)

    def cast_impl(self, source: Any, dtype: Any) -> Any:
        return handle(source.data, dtype)

    def create_fp_to_fp(self, source: Any, dtype: Any, rounding: Any) -> Any:
        toward_zero = rounding == ir.ROUNDING_MODE.RTZ
        return TensorHandle(converted(source.data, held_as(dtype), toward_zero), dtype.scalar)

    def create_bitcast(self, source: Any, dtype: Any) -> Any:
        return handle(converted(source.data, stored_as(source.dtype)).view(stored_as(dtype)), dtype)

    def create_int_to_ptr(self, source: Any, dtype: Any) -> Any:
        self.memory.has_raw_addresses = True
        return handle(source.data, dtype)

    def binary_op(self, left: Any, right: Any, function: _Ufunc) -> Any:
        if function in _COMPARISONS:
            return TensorHandle(function(left.data, right.data), tl.int1)
        if left.data.dtype == np.bool_:  # An integer of one bit, which wraps round.
            return handle(function(left.data.view(np.int8), right.data.view(np.int8)) & 1, tl.int1)
        return handle(function(left.data, right.data), left.dtype)

    def ternary_op(self, first: Any, second: Any, third: Any, function: _Ufunc) -> Any:
        return handle(function(first.data, second.data, third.data), third.dtype)

    def create_maxnumf(self, left: Any, right: Any) -> Any:
        return self.binary_op(left, right, np.fmax)

    def create_minnumf(self, left: Any, right: Any) -> Any:
        return self.binary_op(left, right, np.fmin)

    def create_fabs(self, x: Any) -> Any:
        return handle(np.abs(x.data), x.dtype)

    def create_erf(self, x: Any) -> Any:
        return handle(in_f64(FUNCTIONS["erf"], x), x.dtype)

    def create_fma(self, a: Any, b: Any, c: Any) -> Any:
        return handle(in_f64(FUNCTIONS["fma"], a, b, c), c.dtype)

    def create_dot(self, a: Any, b: Any, addend: Any, *_: Any) -> Any:
        """Sums in f32 at least. It does not round to TF32, which only makes a check sharper."""
        wide = held_as(tl.float32) if addend.data.itemsize < 4 else addend.data.dtype
        total = np.matmul(a.data.astype(wide, copy=False), b.data.astype(wide, copy=False))
        return handle(total + addend.data.astype(wide, copy=False), addend.dtype)

    def create_masked_load(self, pointers: Any, mask: Any, other: Any, *_: Any, **__: Any) -> Any:
        dtype, shape = pointers.get_element_ty(), pointers.data.shape
        if other is None:
            unread = np.zeros(shape, stored_as(dtype))
        else:
            unread = np.broadcast_to(converted(other.data, stored_as(dtype)), shape)
        return handle(self.memory.load(pointers.data, mask.data, unread), dtype)

    def create_masked_store(self, pointers: Any, value: Any, mask: Any, *_: Any) -> None:
        stored = converted(value.data, stored_as(pointers.get_element_ty()))
        self.memory.store(pointers.data, mask.data, np.broadcast_to(stored, pointers.data.shape))

    def create_atomic_rmw(self, kind: Any, pointers: Any, value: Any, mask: Any, *rest: Any) -> Any:
        dtype = pointers.get_element_ty()
        stored = stored_as(dtype)
        if kind == ir.ATOMIC_OP.FADD:
            return handle(self.memory.add(pointers.data, mask.data, value.data, stored), dtype)
        inside = self.memory.inside(pointers.data, mask.data, stored.itemsize, "updates")
        if is_float(stored):  # An exchange.
            old = self.memory.load(pointers.data, inside, np.zeros(inside.shape, stored))
            self.create_masked_store(pointers, value, TensorHandle(inside, tl.int1))
            return handle(old, dtype)
        operand = TensorHandle(np.ascontiguousarray(value.data), value.dtype)
        return super().create_atomic_rmw(
            kind, pointers, operand, TensorHandle(inside, tl.int1), *rest
        )

    def create_atomic_cas(self, pointers: Any, expected: Any, value: Any, *_: Any) -> Any:
        dtype, every = pointers.get_element_ty(), np.ones(pointers.data.shape, np.bool_)
        old = self.memory.load(pointers.data, every, np.zeros(every.shape, stored_as(dtype)))
        is_expected = TensorHandle(old == converted(expected.data, old.dtype), tl.int1)
        self.create_masked_store(pointers, value, is_expected)
        return handle(old, dtype)
