"""A check judges the kernel that the caller's settings select, in the arithmetic that they give."""

import pytest
import torch

import gradcheck.torch
from gradcheck.torch import check
from support import custom, expect, normal, sine


@pytest.fixture
def restored_mode():
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.usefixtures("restored_mode")
@pytest.mark.parametrize("wrong_in", [False, True])
@pytest.mark.parametrize("mode", [False, True])
def test_the_deterministic_mode_is_the_callers(mode, wrong_in):
    def backward(g, x):
        return g * x.cos() * (2 if torch.are_deterministic_algorithms_enabled() == wrong_in else 1)

    function, x = custom(torch.sin, backward), normal(8).double().requires_grad_()
    torch.use_deterministic_algorithms(mode)
    expect(check(function, x), "fail" if mode == wrong_in else "pass")
    assert gradcheck.torch.gradcheck(function, x, raise_exception=False) == (mode != wrong_in)


def test_unwritten_memory_inside_a_custom_op():
    @torch.library.custom_op("gradcheck_tests::relu_backward", mutates_args=())
    def relu_backward(g: torch.Tensor, x: torch.Tensor, clears: bool) -> torch.Tensor:
        gradient = torch.zeros_like(x) if clears else torch.empty_like(x)
        gradient[x > 0] = g[x > 0]
        return gradient

    x = normal(50)
    expect(check(custom(torch.relu, lambda g, x: relu_backward(g, x, True)), x), "pass")
    wrong = check(custom(torch.relu, lambda g, x: relu_backward(g, x, False)), x)
    expect(wrong, "fail", "never written")


def test_the_default_device_does_not_matter():
    x = normal(3, 4).double().requires_grad_()
    with torch.device("meta"):
        assert gradcheck.torch.gradcheck(sine(), x, check_forward_ad=True)
        assert gradcheck.torch.gradgradcheck(sine(), x)
        assert not gradcheck.torch.gradcheck(sine(2), x, raise_exception=False)
        expect(check(torch.nn.functional.dropout, x, order=2, modes=("rev", "fwd")), "pass")


def matmul_for_autocast(factor):
    class Matmul(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cpu")
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b)
            return a @ b

        @staticmethod
        @torch.amp.custom_bwd(device_type="cpu")
        def backward(ctx, g):
            a, b = ctx.saved_tensors
            return g @ b.T, factor * (a.T @ g)

    return Matmul.apply


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.05, "fail")])
def test_autocast_is_read_around_the_check_and_inside_the_function(dtype, factor, verdict):
    function, inputs = matmul_for_autocast(factor), (normal(32, 64), normal(64, 48, seed=1))
    remark = f"it computes in {'bf16' if dtype == torch.bfloat16 else 'f16'}: autocast is on"
    expect(check(torch.autocast("cpu", dtype)(function), inputs), verdict, remark)
    with torch.autocast("cpu", dtype):
        expect(check(function, inputs), verdict, remark)


def test_a_module_under_autocast():
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.GELU(), torch.nn.Linear(32, 8))
    with torch.autocast("cpu"):
        expect(check(module, normal(24, 16)), "pass", "bf16")
        expect(check(lambda x: sine(1.5)(module(x)), normal(24, 16)), "fail")


def test_what_autocast_leaves_in_f32_is_judged_as_f32():
    with torch.autocast("cpu"):
        expect(check(sine(), normal(64)), "pass")
        expect(check(sine(1.001), normal(64)), "fail")


def test_a_failure_comes_before_another_propertys_exception():
    def backward(factor):
        return lambda g, x: (factor * g.view(-1) * x.view(-1).cos()).view_as(x)

    expect(check(custom(torch.sin, backward(1)), normal(3, 4)), "error", "not contiguous")
    expect(check(custom(torch.sin, backward(2)), normal(3, 4)), "fail", "scaled by 2")


def test_a_control_character_does_not_reach_the_terminal():
    def function(x):
        raise ValueError("\x1b[2J")

    expect(check(function, normal(3)), "error", r"\x1b[2J")
    assert "\x1b" not in str(check(function, normal(3)))
