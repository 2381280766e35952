"""Functions that overwrite an argument or the upstream gradient."""

import pytest
import torch

from gradcheck.torch import check, gradcheck
from support import custom, each_dtype, expect, normal


def gate(factor=1.0):
    """Like Liger's, it writes the gradients over its inputs."""

    class Gate(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b)
            return a * b

        @staticmethod
        def backward(ctx, upstream):
            a, b = (x.data for x in ctx.saved_tensors)
            of_a, of_b = factor * upstream * b, upstream * a
            return a.copy_(of_a), b.copy_(of_b)

    return lambda left, right: Gate.apply(left, right)


def sine_over_upstream(factor=1.0):
    return custom(torch.sin, lambda g, x: g.contiguous().data.mul_(factor * x.cos()))


def dirty_exp(factor=1.0):
    class Exp(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            ctx.save_for_backward(x.exp_())
            return x

        @staticmethod
        def backward(ctx, upstream):
            return factor * upstream * ctx.saved_tensors[0]

    return Exp.apply


@torch.library.custom_op("gradcheck_tests::scale_by_cosine", mutates_args=["g"])
def scale_by_cosine(g: torch.Tensor, x: torch.Tensor) -> None:
    g.mul_(x.cos())


@each_dtype
def test_a_declared_write_is_allowed_and_hides_no_fault(dtype):
    a, b = normal(2, 6, 50, dtype=dtype)
    expect(check(gate(), (a, b), overwrites=("left", 1)), "pass")
    expect(check(gate(1.05), (a, b), overwrites=("left", 1)), "fail", "gradient of left")
    expect(check(sine_over_upstream(), a, overwrites="upstream"), "pass")
    expect(check(sine_over_upstream(1.05), a, overwrites="upstream"), "fail", "scaled by 1.0")
    assert torch.equal(torch.stack([a, b]), normal(2, 6, 50, dtype=dtype))


def test_another_write_fails_with_the_declaration():
    a, b = normal(2, 6, 50)
    expect(check(sine_over_upstream(), a), "fail", "declare overwrites=('upstream',)")
    expect(check(gate(), (a, b)), "fail", "declare overwrites=('left', 'right')")
    expect(check(gate(), (a, b), overwrites=0), "fail", "declare overwrites=(0, 'right')")


def test_a_name_that_is_no_argument_is_refused():
    with pytest.raises(ValueError, match=r"'gate' is no tensor argument.*left, right, upstream"):
        check(gate(), tuple(normal(2, 3)), overwrites="gate")


@each_dtype
def test_an_op_that_tells_autograd_needs_no_declaration(dtype):
    x = normal(6, 50, dtype=dtype)
    expect(check(torch.nn.ReLU(inplace=True), x), "pass")
    expect(check(dirty_exp(), x), "pass")
    expect(check(dirty_exp(1.05), x), "fail", "scaled by 1.0")
    assert gradcheck(dirty_exp(), x.requires_grad_())
    assert torch.equal(x, normal(6, 50, dtype=dtype))


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.01, "fail")])
def test_nor_does_one_whose_schema_says_so(factor, verdict):
    def backward(g, x):
        g = g.contiguous()
        scale_by_cosine(g, x)
        return factor * g

    expect(check(custom(torch.sin, backward), normal(6, 50)), verdict)
