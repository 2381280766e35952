"""The replacements for torch.autograd.gradcheck and gradgradcheck, beside the originals."""

import inspect
import itertools

import pytest
import torch
from torch.autograd.gradcheck import GradcheckError

import gradcheck.torch
from support import custom, each_dtype, normal, scaled_gradient, sine

both = pytest.mark.parametrize(
    "module", [torch.autograd, gradcheck.torch], ids=["original", "ours"]
)


def leaf(*shape, dtype=torch.float64):
    return normal(*shape, dtype=dtype).requires_grad_()


@pytest.mark.parametrize("name", ["gradcheck", "gradgradcheck"])
def test_the_signatures_are_the_originals(name):
    def described(module):
        return [
            (p.name, p.kind, p.default)
            for p in inspect.signature(getattr(module, name)).parameters.values()
        ]

    assert described(gradcheck.torch) == described(torch.autograd)


@both
def test_results_and_exceptions(module):
    x = leaf(3, 4)
    assert module.gradcheck(sine(), x) is True
    assert module.gradcheck(
        lambda a, n, b: (a * n, a.argmax(), b + a), (x, 3, normal(4).double()), fast_mode=True
    )
    assert module.gradcheck(sine(2), (x,), raise_exception=False) is False
    with pytest.raises(GradcheckError):
        module.gradcheck(sine(2), (x,))
    with pytest.raises(GradcheckError):
        module.gradcheck(lambda x: x.detach().sin(), (x,))
    with pytest.raises(ValueError, match="at least one"):
        module.gradcheck(torch.sin, (x.detach(),))
    with pytest.raises(ZeroDivisionError):
        module.gradcheck(lambda x: 1 / 0, (x,), raise_exception=False)
    with pytest.raises(AssertionError):
        module.gradcheck(torch.sin, (x,), check_backward_ad=False)


@both
def test_what_has_nothing_to_differentiate_passes(module):
    assert module.gradcheck(torch.argmax, leaf(3))
    assert module.gradcheck(torch.sin, leaf(0))
    assert module.gradcheck(lambda x: (x.sin(), x.detach()), leaf(3))


@both
def test_parameters_that_a_closure_reads(module):
    layer, x = torch.nn.Linear(4, 3).double(), normal(2, 4).double()
    assert module.gradcheck(lambda *_: layer(x).sin(), tuple(layer.parameters()))
    assert module.gradgradcheck(lambda *_: layer(x).sin(), tuple(layer.parameters()))
    assert not module.gradcheck(
        lambda *_: sine(2)(layer(x)), tuple(layer.parameters()), raise_exception=False
    )


@both
def test_a_given_tolerance_is_honoured(module):
    x = leaf(12)
    assert module.gradcheck(sine(1.02), x, rtol=0.05)
    assert module.gradcheck(sine(1.02), x, atol=0.05, eps=1e-4)
    assert not module.gradcheck(sine(1.02), x, rtol=0.005, raise_exception=False)


@both
def test_nondet_tol(module):
    signs = itertools.cycle([1, -1, 0])
    varies = custom(torch.clone, lambda g, x: g * (1 + 1e-7 * next(signs)))
    assert module.gradcheck(varies, leaf(1), nondet_tol=1e-5, atol=1e-5)
    assert not module.gradcheck(varies, leaf(1), nondet_tol=1e-9, atol=1e-5, raise_exception=False)


@both
def test_check_undefined_grad(module):
    class NeedsUpstream(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.set_materialize_grads(False)
            return 2 * x

        @staticmethod
        def backward(ctx, g):
            return torch.mul(g, 2) if g is not None else torch.ones(3, dtype=torch.float64)

    assert module.gradcheck(NeedsUpstream.apply, leaf(3), check_undefined_grad=False)
    assert not module.gradcheck(NeedsUpstream.apply, leaf(3), raise_exception=False)


@both
def test_forward_mode(module):
    wrong = custom(torch.sin, lambda g, x: g * x.cos(), lambda t, x: t)
    assert module.gradcheck(sine(), leaf(5), check_forward_ad=True, check_backward_ad=False)
    assert module.gradcheck(wrong, leaf(5))
    assert not module.gradcheck(wrong, leaf(5), check_forward_ad=True, raise_exception=False)


@both
def test_gradgradcheck(module):
    x = leaf(3, 4)
    wrong = custom(torch.sin, lambda g, x: g * scaled_gradient(2)(x).cos())
    assert module.gradgradcheck(
        sine(), x, check_fwd_over_rev=True, gen_non_contig_grad_outputs=True
    )
    assert module.gradgradcheck(torch.relu, x, leaf(3, 4))
    assert module.gradgradcheck(torch.sum, x, torch.ones((), dtype=torch.float64))
    with pytest.raises(GradcheckError):
        module.gradgradcheck(wrong, x)


@each_dtype
def test_no_tolerance_is_needed_in_any_dtype(dtype):
    x = leaf(8, 32, dtype=dtype)
    assert gradcheck.torch.gradcheck(sine(), x)
    assert gradcheck.torch.gradgradcheck(sine(), x)
    assert not gradcheck.torch.gradcheck(sine(1.01), x, raise_exception=False)


def test_inconclusive_is_not_success():
    x = torch.tensor([0.0, 1], dtype=torch.float64, requires_grad=True)
    with pytest.raises(GradcheckError, match="inconclusive"):
        gradcheck.torch.gradcheck(torch.sqrt, x)


@both
def test_a_captured_input_that_is_detached_fails(module):
    weight, bias = leaf(4), leaf(1)
    assert module.gradcheck(lambda *_: weight * bias, (weight, bias))
    assert not module.gradcheck(
        lambda *_: weight.detach() * bias, (weight, bias), raise_exception=False
    )


def test_a_backward_that_raises_on_strides_is_a_failure_that_says_so():
    function = custom(torch.sin, lambda g, x: (g.view(-1) * x.view(-1).cos()).view_as(x))
    assert not gradcheck.torch.gradcheck(function, leaf(3, 4), raise_exception=False)
    with pytest.raises(GradcheckError, match="not contiguous"):
        gradcheck.torch.gradcheck(function, leaf(3, 4))


@both
@pytest.mark.parametrize("kind", [torch.float64, torch.int64], ids=str)
@pytest.mark.parametrize("overwrites", [False, True])
def test_a_backward_that_overwrites_an_input_with_no_gradient(module, kind, overwrites):
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight):
            ctx.weight = weight
            return x * weight

        @staticmethod
        def backward(ctx, g):
            gradient = g * ctx.weight
            if overwrites:
                ctx.weight.zero_()
            return gradient, None

    inputs = leaf(4), torch.arange(1, 5, dtype=kind)
    assert module.gradcheck(Scale.apply, inputs, raise_exception=False) != overwrites


@both
def test_a_forward_that_spoils_an_input_with_no_gradient(module):
    def function(x, weight):
        return x * weight.add_(1).clone()

    assert not module.gradcheck(function, (leaf(4), normal(4).double()), raise_exception=False)
    statistics = torch.zeros(3).double(), torch.ones(3).double()
    assert module.gradcheck(
        torch.nn.functional.batch_norm, (leaf(5, 3), *statistics, None, None, True)
    )


@both
def test_no_variation_is_allowed_by_default(module):
    signs = itertools.cycle([1, -1, 0])
    varies = custom(torch.clone, lambda g, x: g * (1 + 2**-52 * next(signs)))
    assert module.gradcheck(varies, leaf(4), nondet_tol=1e-12)
    assert not module.gradcheck(varies, leaf(4), raise_exception=False)


@both
@pytest.mark.parametrize("missing", [0, 1])
def test_an_undefined_tangent_stands_for_zeros(module, missing):
    class Sum(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.set_materialize_grads(False)
            return a + b

        @staticmethod
        def jvp(ctx, a, b):
            return (missing if a is None else a) + (missing if b is None else b)

    flags = {"check_forward_ad": True, "check_backward_ad": False, "raise_exception": False}
    assert module.gradcheck(Sum.apply, (leaf(3), leaf(3)), **flags) == (missing == 0)


@both
def test_a_step_of_zero_passes_nothing(module):
    assert not module.gradcheck(sine(), leaf(3), eps=0, raise_exception=False)
    assert module.gradcheck(sine(), leaf(3), eps=-1e-6)
