"""A check covers each tensor that requires grad, and that the backward pass reaches."""

import pytest
import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from gradcheck.torch import check
from support import each_dtype, expect, normal, scaled_gradient


class Layer(torch.nn.Linear):
    def __init__(self, factor):
        torch.manual_seed(0)
        super().__init__(8, 16)
        self.on_weight = scaled_gradient(factor)

    def forward(self, x):
        return functional.linear(x, self.on_weight(self.weight), self.bias)


WAYS = {
    "forward": lambda module: module.forward,
    "closure": lambda module: lambda x: module(x),
    "closure_of_forward": lambda module: lambda x: module.forward(x),
    "checkpoint": lambda module: lambda x: checkpoint(module, x, use_reentrant=False),
}


@each_dtype
@pytest.mark.parametrize("way", WAYS)
def test_parameters_however_the_module_is_called(way, dtype):
    x = normal(6, 8, dtype=dtype)
    module = Layer(1).to(dtype)
    weight = module.weight
    expect(check(WAYS[way](module), x), "pass")
    assert module.weight is weight
    assert torch.equal(weight, Layer(1).to(dtype).weight)
    assert weight.grad is None
    wrong = check(WAYS[way](Layer(1.2).to(dtype)), x)
    assert [fault.tensor for fault in wrong.faults] == ["weight"]


@pytest.mark.parametrize("options", [{}, {"order": 2}, {"reference": torch.sin}], ids=",".join)
def test_a_tensor_in_a_closure(options):
    scale = torch.ones(8, requires_grad=True)

    def function(factor):
        return lambda x: (x * scaled_gradient(factor)(scale)).sin()

    expect(check(function(1), normal(8), **options), "pass")
    expect(check(function(2), normal(8), **options), "fail", "gradient of scale")
    assert scale.eq(1).all()


def test_a_reference_that_reads_the_parameters_is_their_truth():
    module, x = Layer(1), normal(6, 8)

    def reference(factor):
        return lambda x: x @ module.weight.double().T + factor * module.bias.double()

    expect(check(lambda x: module(x), x, reference(1)), "pass")
    expect(check(lambda x: module(x), x, reference(2)), "fail", "gradient of bias")


def test_an_earlier_result_is_an_input_and_its_graph_is_kept():
    source = normal(8).requires_grad_()
    hidden = source.exp()
    expect(check(lambda x: x * hidden, normal(8)), "pass")
    expect(check(lambda x: x * scaled_gradient(2)(hidden), normal(8)), "fail", "gradient of hidden")
    hidden.sum().backward()
    assert torch.equal(source.grad, source.exp())


def test_a_frozen_parameter_is_left_out():
    module = Layer(2)
    module.weight.requires_grad_(False)
    expect(check(lambda x: module(x), normal(6, 8)), "pass")


def test_a_function_of_integers_has_its_parameters_checked():
    table = torch.nn.Embedding.from_pretrained(normal(5, 4), freeze=False)
    indices = torch.tensor([0, 3, 3])
    expect(check(lambda i: table(i), indices), "pass")
    expect(check(lambda i: scaled_gradient(2)(table(i)), indices), "fail")


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_a_module_that_keeps_a_list_of_its_weights(kind):
    torch.manual_seed(0)
    module = kind(4, 5).double()
    x = normal(3, 2, 4).double()
    expect(check(module, x), "pass")
    expect(check(lambda x: module(x)[0], x), "pass")
    wrong = check(lambda x: scaled_gradient(2)(module(x)[0]), x)
    assert "weight_hh_l0" in [fault.tensor for fault in wrong.faults]
