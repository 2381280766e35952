"""The repaired interpreter's instructions, against PyTorch's operators."""

import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

from support import DTYPES, each_dtype, normal

SIZE = 32
TYPES = dict(zip(DTYPES, [tl.float64, tl.float32, tl.float16, tl.bfloat16], strict=True))


@triton.jit
def square_block(SIZE: tl.constexpr):
    return tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)[None, :]


@triton.jit
def applying(a_pointer, b_pointer, y_pointer, function: tl.constexpr, SIZE: tl.constexpr):
    i = square_block(SIZE)
    tl.store(y_pointer + i, function(tl.load(a_pointer + i), tl.load(b_pointer + i)))


def run(function, a, b=None, dtype=None):
    """By default the result is stored in f32 or f64, so that a missing rounding shows."""
    y = torch.empty_like(a, dtype=dtype or torch.promote_types(a.dtype, torch.float32))
    applying[(1,)](a, a if b is None else b, y, function, SIZE)
    return y


def operands(dtype):
    return normal(2, SIZE, SIZE, dtype=dtype).unbind()


def assert_same(actual, expected, roundings=0):
    limit = roundings * torch.finfo(actual.dtype).eps
    scale = expected.double().abs().median().item() if roundings else 0
    expected = expected.to(actual.dtype).expand_as(actual)
    torch.testing.assert_close(actual, expected, rtol=limit, atol=limit * scale, equal_nan=True)


EXACT = {
    "add": (lambda a, b: a + b,) * 2,
    "subtract": (lambda a, b: a - b,) * 2,
    "multiply": (lambda a, b: a * b,) * 2,
    "chain": (lambda a, b: (a * b + a) * b - a,) * 2,
    "negate": (lambda a, b: -a,) * 2,
    "compare": (lambda a, b: (a < b) ^ (a >= -b),) * 2,
    "abs": (lambda a, b: tl.abs(a), lambda a, b: a.abs()),
    "maximum": (lambda a, b: tl.maximum(a, b), torch.maximum),
    "minimum": (lambda a, b: tl.minimum(a, b), torch.minimum),
    "where": (lambda a, b: tl.where(a > b, a, 0.0), lambda a, b: torch.where(a > b, a, 0.0)),
    "max": (lambda a, b: tl.max(a, 1)[:, None], lambda a, b: a.amax(1, keepdim=True)),
    "min": (lambda a, b: tl.min(a, 0)[None, :], lambda a, b: a.amin(0)),
    "argmax": (lambda a, b: tl.argmax(a, 1)[:, None], lambda a, b: a.argmax(1, keepdim=True)),
    "transpose": (lambda a, b: tl.trans(a) + b.T, lambda a, b: a.T + b.T),
    "to integers": (lambda a, b: (a * 8).to(tl.int32), lambda a, b: (a * 8).int()),
}


@each_dtype
@pytest.mark.parametrize("name", EXACT)
def test_each_instruction_rounds_to_its_dtype(name, dtype):
    ours, theirs = EXACT[name]
    a, b = operands(dtype)
    assert_same(run(ours, a, b), theirs(a, b))


IN_F32 = {
    "divide": (lambda a, b: a / b,) * 2,
    "exp": (lambda a, b: tl.exp(a), lambda a, b: a.exp()),
    "exp2": (lambda a, b: tl.exp2(a), lambda a, b: a.exp2()),
    "log": (lambda a, b: tl.log(tl.abs(a)), lambda a, b: a.abs().log()),
    "sqrt": (lambda a, b: tl.sqrt(tl.abs(a)), lambda a, b: a.abs().sqrt()),
    "rsqrt": (lambda a, b: tl.rsqrt(tl.abs(a)), lambda a, b: a.abs().rsqrt()),
    "sin": (lambda a, b: tl.sin(a), lambda a, b: a.sin()),
    "erf": (lambda a, b: tl.erf(a), lambda a, b: a.erf()),
    "sigmoid": (lambda a, b: tl.sigmoid(a), lambda a, b: a.sigmoid()),
    "fma": (lambda a, b: tl.fma(a, b, a), lambda a, b: a * b + a),
    "floor": (lambda a, b: tl.floor(a), lambda a, b: a.floor()),
    "sum": (lambda a, b: tl.sum(a, 1)[:, None], lambda a, b: a.sum(1, keepdim=True)),
    "cumsum": (lambda a, b: tl.cumsum(a, 0), lambda a, b: a.cumsum(0)),
    "dot": (lambda a, b: tl.dot(a, b), torch.matmul),
    "tanh": (lambda a, b: libdevice.tanh(a), lambda a, b: a.tanh()),
    "expm1": (lambda a, b: libdevice.expm1(a), lambda a, b: a.expm1()),
    "log1p": (lambda a, b: libdevice.log1p(a * a), lambda a, b: (a * a).log1p()),
    "pow": (lambda a, b: libdevice.pow(tl.abs(a), b), lambda a, b: a.abs() ** b),
    "atan2": (lambda a, b: libdevice.atan2(a, b), torch.atan2),
    "erfc": (lambda a, b: libdevice.erfc(a), lambda a, b: a.erfc()),
    "lgamma": (lambda a, b: libdevice.lgamma(a), lambda a, b: a.lgamma()),
    "fast_expf": (lambda a, b: libdevice.fast_expf(a), lambda a, b: a.exp()),
}


@each_dtype
@pytest.mark.parametrize("name", IN_F32)
def test_a_kernel_that_casts_to_f32_computes_in_that_or_in_f64(name, dtype):
    ours, theirs = IN_F32[name]
    a, b = operands(dtype)
    actual = run(lambda a, b: ours(a.to(tl.float32), b.to(tl.float32)), a, b)
    assert_same(actual, theirs(a.double(), b.double()), roundings=8)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_casts_and_stores_round_to_the_nearest_even(dtype):
    x = normal(SIZE, SIZE) * torch.logspace(-9, 6, SIZE)
    x[0] = 1 + torch.arange(SIZE) * torch.finfo(dtype).eps / 2
    x[1, :3] = torch.tensor([torch.nan, torch.inf, -3.4e38])
    assert_same(run(lambda a, b: a.to(TYPES[dtype]), x), x.to(dtype))
    assert_same(run(lambda a, b: a, x, dtype=dtype), x.to(dtype))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_a_dot_of_16_bit_blocks_sums_in_f32(dtype):
    a, b = operands(dtype)
    assert_same(run(lambda a, b: tl.dot(a, b), a, b), a.double() @ b.double(), roundings=8)


def test_a_sum_is_a_tree():
    """In order, it would stop at 256."""
    ones = torch.ones(SIZE, SIZE, dtype=torch.bfloat16)
    assert run(lambda a, b: tl.sum(a), ones).unique().tolist() == [SIZE * SIZE]


@triton.jit
def adding_up(x_pointer, y_pointer, count, scale):
    for i in range(count):
        tl.atomic_add(y_pointer, tl.load(x_pointer + i) * scale.to(tl.float32) + i.to(tl.float32))


@each_dtype
def test_arguments_and_indices_are_scalars_and_an_atomic_sum_rounds(dtype):
    if dtype == torch.bfloat16 and triton.__version__.startswith("3.2."):
        pytest.skip("its compiler has no such sum either")
    x, y, expected = normal(40, dtype=dtype), *torch.zeros(2, 1, dtype=dtype)
    adding_up[(1,)](x, y, len(x), 0.5)
    wide = torch.promote_types(dtype, torch.float32)
    for i, term in enumerate(x):
        expected += (term.to(wide) * 0.5 + i).to(dtype)
    assert_same(y, expected)


def test_an_f64_launch_stores_in_the_width_of_the_tensor():
    x = normal(SIZE, SIZE, dtype=torch.float64) / 3
    assert_same(run(lambda a, b: a.to(tl.bfloat16), x), x)
    assert_same(run(lambda a, b: a.to(tl.float32).to(a.dtype, "rtne"), x), x)
    assert_same(run(lambda a, b: a, x, dtype=torch.float32), x.float())


def test_a_function_that_is_missing_is_named():
    with pytest.raises(NotImplementedError, match=r"libdevice\.j0"):
        run(lambda a, b: libdevice.j0(a), normal(SIZE, SIZE))
