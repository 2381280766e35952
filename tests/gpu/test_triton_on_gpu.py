"""Triton kernels that are compiled, and not interpreted."""

import pytest
import torch
import triton
import triton.language as tl
from on_gpu import expect_right_and_wrong, normal

from gradcheck.torch import check
from support import each_dtype, expect
from triton_norm import WIDTH, rms_norm


@each_dtype
def test_the_kernels_own_forward_is_the_truth(dtype):
    x = normal(64, WIDTH, dtype=dtype)
    expect(check(rms_norm(), x), "pass")
    expect(check(rms_norm("padded mean"), x), "fail")


def test_a_kernel_that_is_wrong_under_one_config_fails_with_its_name():
    x, blocks = normal(64, WIDTH, dtype=torch.bfloat16), (256, 512, 128)
    expect(check(rms_norm("", blocks), x), "pass", "under all 3 autotune configs")
    expect(check(rms_norm("last block only", blocks), x), "fail", "BLOCK=128")


@triton.jit
def dot(a_pointer, b_pointer, c_pointer, precision: tl.constexpr):
    i = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    a, b = tl.load(a_pointer + i), tl.load(b_pointer + i)
    tl.store(c_pointer + i, tl.dot(a, b, input_precision=precision))


@pytest.mark.parametrize("precision", [None, "tf32x3", "ieee"])
def test_the_precision_of_a_dot_is_read(precision):
    def product(a, b):
        c = a.new_empty(64, 64)
        dot[(1,)](a.contiguous(), b.contiguous(), c, precision)
        return c

    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b)
            return product(a, b)

        @staticmethod
        def backward(ctx, g):
            a, b = ctx.saved_tensors
            return product(g, b.T), product(a.T, g)

    matrices = normal(64, 64), normal(64, 64, seed=1)
    expect_right_and_wrong(Product.apply, *matrices)
    assert ("computes in tf32" in str(check(Product.apply, matrices))) == (precision is None)
