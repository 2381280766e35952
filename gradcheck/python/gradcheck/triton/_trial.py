"""One kernel whose results show whether the repairs took hold."""

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit  # type: ignore[untyped-decorator]
def _kernel(x_pointer, y_pointer, scale, size: tl.constexpr) -> None:  # type: ignore[no-untyped-def]
    rows, columns = tl.arange(0, size)[:, None], tl.arange(0, size)[None, :]
    x = tl.load(x_pointer + rows * size + columns, rows < size and columns < size)
    total = tl.zeros((size, size), tl.float32)
    for i in tl.range(2):
        total += tl.dot(x * x, x) * i.to(tl.float32)
    y = libdevice.tanh(tl.sum(total, 1) * scale.to(tl.float32))
    tl.store(y_pointer + tl.arange(0, size), y)


def require_right_results() -> None:
    # Sums of such values are exact in f32, and their squares are not in bf16.
    values = (torch.arange(256.0, device="cpu").reshape(16, 16) * 5 % 31 - 9) / 32
    for dtype, tolerance in ((torch.bfloat16, 0.0), (torch.float64, 1e-14)):
        x = values.to(dtype)
        y = x.new_empty(16)
        _kernel[(1,)](x, y, 0.1, 16)
        expected = ((x * x).double() @ x.double()).sum(1).mul(0.1).tanh().to(dtype)
        if not torch.allclose(y, expected, rtol=tolerance, atol=0):
            raise ArithmeticError(f"a kernel gives wrong values in {dtype}")
