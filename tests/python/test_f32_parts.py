"""Kernels that keep a part in f32 whatever they are given, as compiled Triton and CUDA ones do."""

import pytest
import torch

from gradcheck.torch import check
from support import custom, expect, normal

# Each of x, and of the copy of it that is read as f32.
FORMULAS = {
    "layer norm": lambda x, s: (x - s.mean(-1, keepdim=True)) / s.std(-1, keepdim=True),
    "rms norm": lambda x, s: x * s.square().mean(-1, keepdim=True).rsqrt(),
    "softmax": lambda x, s: (x - s.logsumexp(-1, keepdim=True)).exp(),
    "silu": lambda x, s: x * s.sigmoid(),
}


def kernel(formula, through_f32_part):
    def compute(x, read):
        with torch._C.DisableTorchFunction():
            return formula(x if x.dtype == torch.float64 else x.float(), read.float()).to(x.dtype)

    @torch.enable_grad()
    def backward(g, x):
        x = x.detach().double().requires_grad_()
        y = compute(x, x if through_f32_part else x.detach())
        return torch.autograd.grad(y, x, g.double())[0].to(g.dtype)

    return custom(lambda x: compute(x, x), backward)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((6, 150), torch.bfloat16), ((4, 4096), torch.float32)], ids=str
)
@pytest.mark.parametrize("name", FORMULAS)
def test_the_slope_of_that_part_is_in_the_truth(name, shape, dtype):
    x = normal(*shape, dtype=dtype)
    expect(check(kernel(FORMULAS[name], True), x), "pass")
    expect(check(kernel(FORMULAS[name], False), x), "fail")


def test_so_it_is_where_a_short_move_does_not_change_the_statistic_at_all():
    x = normal(2, 65536, dtype=torch.bfloat16, seed=7)
    expect(check(kernel(FORMULAS["softmax"], False), x, seed=7), "fail")


@pytest.mark.parametrize("shape", [(1, 1), (2, 8), (64, 96)], ids=str)
@pytest.mark.parametrize("offset", [0, 1e4])
def test_a_linear_function_of_short_values_has_no_such_part(shape, offset):
    weight = normal(shape[1], shape[0], dtype=torch.bfloat16, seed=1).double()
    linear = custom(lambda x: x @ weight + offset, lambda g, x: g @ weight.T)
    result = check(linear, normal(*shape, dtype=torch.bfloat16).double())
    expect(result, "pass")
    assert result.resolution < 1e-6
