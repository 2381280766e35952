"""Sparse inputs, and the drop-ins' `masked` and batched flags."""

import pytest
import torch
from torch.autograd.gradcheck import GradcheckError

from gradcheck.torch import check, gradcheck, gradgradcheck
from support import custom, expect, normal, scaled_gradient

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")
LAYOUTS = [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc]
each_layout = pytest.mark.parametrize("layout", LAYOUTS, ids=str)


def sparse(layout=torch.sparse_coo, dtype=torch.float64):
    is_kept = (normal(3, 4, seed=1) > 0).repeat_interleave(2, 0).repeat_interleave(2, 1)
    block = (2, 2) if layout in (torch.sparse_bsr, torch.sparse_bsc) else None
    dense = normal(6, 8, dtype=dtype) * is_kept
    return dense.to_sparse(layout=layout, blocksize=block).requires_grad_()


@each_layout
def test_a_sparse_input_is_checked_on_its_stored_values(layout):
    x = sparse(layout, torch.float32)
    expect(check(lambda x: x.to_dense().sin(), x), "pass")
    wrong = check(lambda x: scaled_gradient(1.01)(x.to_dense()).sin(), x)
    expect(wrong, "fail", "gradient of x.values()")


def test_a_sparse_product_passes():
    expect(check(torch.sparse.mm, (sparse(), normal(8, 5).double().requires_grad_())), "pass")


@each_layout
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("has_masked_gradient", [False, True])
def test_masked_means_what_it_does_in_pytorch(layout, masked, has_masked_gradient):
    def fn(x):
        return x.to_dense(masked_grad=has_masked_gradient).sin()

    flags = {"masked": masked, "raise_exception": False}
    is_right = masked == has_masked_gradient
    assert gradcheck(fn, sparse(layout), **flags) == is_right
    if layout == torch.sparse_coo:
        assert torch.autograd.gradcheck(fn, sparse(layout), **flags) == is_right


def row_sums(rule_axis):
    class RowSums(torch.autograd.Function):
        @staticmethod
        def forward(x):
            return x.cumsum(-1)

        @staticmethod
        def setup_context(ctx, inputs, output):
            pass

        @staticmethod
        def backward(ctx, upstream):
            return upstream.flip(-1).cumsum(-1).flip(-1)

        @staticmethod
        def vmap(info, in_dims, x):
            return RowSums.apply(x.movedim(in_dims[0], rule_axis(in_dims[0]))), rule_axis(
                in_dims[0]
            )

    return RowSums.apply


def test_a_wrong_vmap_rule_fails():
    x = normal(4, 5).double().requires_grad_()
    assert gradcheck(row_sums(lambda axis: 0), x, check_batched_grad=True)
    assert gradcheck(row_sums(lambda axis: axis), x)
    with pytest.raises(GradcheckError, match=r"torch\.vmap over axis -1"):
        gradcheck(row_sums(lambda axis: axis), x, check_batched_grad=True)


def test_a_backward_that_cannot_be_batched_fails_as_in_pytorch():
    x = normal(4, 5).double().requires_grad_()
    through_numpy = custom(torch.sin, lambda g, x: torch.from_numpy(g.numpy()) * x.cos())
    assert gradcheck(through_numpy, x)
    for checker in (gradcheck, torch.autograd.gradcheck):
        with pytest.raises(GradcheckError):
            checker(through_numpy, x, check_batched_grad=True)


def test_pytorchs_own_ops_pass_with_every_flag():
    x = normal(4, 5).requires_grad_()
    flags = {"check_forward_ad": True, "check_batched_forward_grad": True}
    assert gradcheck(lambda x: x.softmax(-1), x, check_batched_grad=True, **flags)
    assert gradgradcheck(lambda x: x.softmax(-1), x, check_batched_grad=True)
