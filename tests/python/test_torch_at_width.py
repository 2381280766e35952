"""Faults and right kernels that show only at a language model's widths, or in its dtypes."""

import pytest
import torch
import torch.nn.functional as F

from gradcheck.torch import check
from support import custom, expect, scaled_gradient


def normal(*shape, dtype=torch.bfloat16, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def with_backward(forward, backward):
    """`backward` gets the upstream gradient and the inputs, in f32 or wider."""

    class Kernel(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *inputs):
            ctx.save_for_backward(*inputs)
            return forward(*map(wide, inputs)).to(inputs[0].dtype)

        @staticmethod
        def backward(ctx, g):
            gradients = backward(wide(g), *map(wide, ctx.saved_tensors))
            return tuple(each.to(g.dtype) for each in gradients)

    return Kernel.apply


def wide(x):
    return x if x.dtype == torch.float64 else x.float()


def total(terms, axis, fault):
    """A long sum. Short ones take another path, which is right."""
    count = terms.shape[axis]
    weights = torch.ones(count, dtype=terms.dtype)
    if count > 1024:
        weights[count - {"tail": 8, "row": 1}.get(fault, 0) :] = 0
        weights[1024] += fault == "doubled"
    return (terms.movedim(axis, -1) @ weights).unsqueeze(axis)


def neighbours(statistic, fault):
    return statistic.roll(1, 0) if fault == "neighbour" else statistic


def rms_norm(fault):
    def backward(g, x, weight):
        rstd = (x.square().mean(-1, keepdim=True) + 1e-5).rsqrt()
        terms = g * x * rstd * (1 if fault == "unweighted" else weight)
        along = total(terms, 1, fault) / (8192 if fault == "divisor" else x.shape[1])
        dx = rstd * (g * weight - x * rstd * neighbours(along, fault))
        return dx, total(g * x * rstd, 0, fault)[0]

    return with_backward(lambda x, weight: F.rms_norm(x, weight.shape, weight, 1e-5), backward)


def softmax(fault):
    def backward(g, x):
        y = x.softmax(-1)
        terms = g / x.shape[1] if fault == "unweighted" else g * y
        return (y * (g - neighbours(total(terms, 1, fault), fault)),)

    return with_backward(lambda x: x.softmax(-1), backward)


def cross_entropy(fault):
    labels = torch.arange(7) * 577

    def backward(g, x):
        p = (x - neighbours(x.logsumexp(-1, keepdim=True), fault)).exp()
        dx = (p - F.one_hot(labels, x.shape[1])) * g / (8 if fault == "divisor" else 7)
        dx[:, -8:] *= fault != "tail"
        dx[-1] *= {"row": 0, "doubled": 2}.get(fault, 1)
        return (dx,)

    return with_backward(lambda x: F.cross_entropy(x, labels), backward)


def linear(fault):
    def backward(g, x, weight, bias):
        dweight = total(x[:, :, None] * g[:, None], 0, fault)[0]
        return g @ weight.T, dweight, g.sum(0)

    return with_backward(lambda x, weight, bias: x @ weight + bias, backward)


def bias(fault):
    return with_backward(torch.add, lambda g, x, b: (g.clone(), total(g, 0, fault)[0]))


def attention(fault):
    def backward(g, q, k, v):
        p = (q @ k.T / 2).softmax(-1)
        ds = p * (g @ v.T - neighbours((g * (p @ v)).sum(-1, keepdim=True), fault)) / 2
        return ds @ k, total(ds[:, :, None] * q[:, None], 0, fault)[0], p.T @ g

    return with_backward(lambda q, k, v: (q @ k.T / 2).softmax(-1) @ v, backward)


OF_TERMS = ["tail", "row", "doubled"]
FAMILIES = [
    (rms_norm, [(16, 4608), (4608,)], [*OF_TERMS, "unweighted", "divisor", "neighbour"]),
    (softmax, [(8, 16416)], [*OF_TERMS, "unweighted", "neighbour"]),
    (cross_entropy, [(7, 4096)], [*OF_TERMS, "divisor", "neighbour"]),
    (linear, [(16000, 4), (4, 4), (4,)], OF_TERMS),
    (bias, [(8192, 8), (8,)], OF_TERMS),
    (attention, [(4097, 4), (8, 4), (8, 4)], [*OF_TERMS, "neighbour"]),
]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("kernel", "shapes", "faults"), FAMILIES)
def test_a_wrong_term_of_a_long_sum_fails(kernel, shapes, faults, dtype):
    inputs = [normal(*shape, dtype=dtype, seed=k) for k, shape in enumerate(shapes)]
    if kernel is rms_norm:
        inputs[1] = 1 + inputs[1] / 4
    right = check(kernel(None), tuple(inputs))
    assert right.verdict == "pass", right
    assert right.resolution <= 1 / 3
    for fault in faults:
        assert check(kernel(fault), tuple(inputs)).verdict == "fail", fault


def test_a_weight_of_ones_hides_no_fault():
    inputs = normal(16, 4096), torch.ones(4096, dtype=torch.bfloat16)
    assert check(rms_norm(None), inputs).verdict == "pass"
    wrong = check(rms_norm("unweighted"), inputs)
    assert wrong.verdict == "fail"
    assert wrong.properties[0].reason == "varied_inputs"


def router(k, scale=1.0):
    def route(x, b):
        values, places = (x + b).topk(k)
        values = values * scale + (values - values * scale).detach()
        return torch.zeros_like(x).scatter(-1, places, values)

    return route


def test_a_choice_that_is_made_on_rounded_values_is_the_one_to_judge():
    tied = torch.ones(4, dtype=torch.bfloat16), (torch.arange(1, 5) * 2.0**-11).bfloat16()
    for k, inputs in [(1, tied), (8, (normal(1024, 64), normal(64, seed=1)))]:
        result = check(router(k), inputs)
        assert result.verdict == "pass", result
        assert check(router(k, scale=1.125), inputs).verdict == "fail"


def test_so_it_is_against_a_reference():
    inputs = normal(128, 64), normal(64, seed=1)
    result = check(router(8), inputs, reference=router(8))
    assert result.verdict == "pass", result
    assert "other choices" in str(result)
    assert check(router(8, scale=1.125), inputs, reference=router(8)).verdict == "fail"


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("mean", [0, 10])
def test_a_norm_whose_terms_all_cancel(width, mean):
    def norm(x, weight, bias):
        return F.layer_norm(x, (width,), weight, bias)

    x, weight, bias = (
        normal(*shape, dtype=torch.float32, seed=k)
        for k, shape in enumerate([(50, width), (width,), (width,)])
    )
    result = check(norm, (x + mean, weight, bias))
    assert result.verdict == "pass", result
    wrong = check(
        with_backward(norm, lambda g, x, w, b: (g / 64, 0 * w, g.sum(0))), (x, weight, bias)
    )
    assert "input0" in [fault.tensor for fault in wrong.faults]


def test_a_mask_of_rounded_values_likewise():
    def gate(x, b):
        return torch.where(x + b > 1, x * b, x)

    result = check(gate, (torch.ones(8, dtype=torch.bfloat16), normal(8).abs() * 2.0**-10))
    assert result.verdict == "pass", result


@pytest.mark.parametrize(("classes", "probability"), [(1000, 0.999), (2, 0.9999)])
def test_a_sure_label_is_no_fault(classes, probability):
    logits = torch.zeros(1, classes)
    logits[0, 0] = torch.tensor(probability / (1 - probability) * (classes - 1)).log()
    result = check(lambda x: F.cross_entropy(x, torch.tensor([0])), logits)
    assert result.verdict == "pass", result


def test_an_unstable_formula_is_not_allowed_for():
    assert check(torch.special.log_ndtr, torch.tensor([-3000.0])).verdict == "fail"
    assert check(torch.special.log_ndtr, torch.tensor([-3.0])).verdict == "pass"


def test_an_output_that_is_masked_with_minus_infinity_has_no_slope():
    mask, x = torch.tensor([False, True, False]), normal(4, 3, dtype=torch.float32)

    def summing_masked(x):
        return x.masked_fill(mask, -torch.inf).log_softmax(-1)

    assert check(lambda x: x.masked_fill(mask, -torch.inf), x).verdict == "pass"
    assert check(lambda x: summing_masked(x).masked_fill(mask, -torch.inf), x).verdict == "pass"
    assert check(summing_masked, x).verdict == "fail"


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.05, "fail")])
@pytest.mark.parametrize("seed", range(3))
def test_the_steps_of_a_fused_lstm_may_cancel_in_one_weight(seed, factor, verdict):
    torch.manual_seed(seed)
    lstm = torch.nn.LSTM(32, 48).bfloat16()
    lstm.register_forward_pre_hook(lambda _, x: scaled_gradient(factor)(*x))
    expect(check(lstm, normal(12, 4, 32, seed=seed)), verdict)


def test_atomic_adds_in_16_bits_are_named():
    rows, order = torch.arange(4096) % 64, torch.Generator().manual_seed(0)

    def backward(g, table):
        gradient = torch.zeros_like(table)
        for turn in torch.randperm(64, generator=order):
            gradient += g.view(64, 64, -1)[turn]
        return gradient

    result = check(custom(lambda table: table[rows], backward), normal(64, 64))
    expect(result, "fail", "atomic adds that round each partial sum to 16 bits")
    assert "quantises" not in str(result)
