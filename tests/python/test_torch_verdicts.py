"""gradcheck.torch.check on right and wrong kernels."""

import dataclasses

import pytest
import torch
from torch.nn import functional

from gradcheck import Catalogue, Config, Domain
from gradcheck.torch import check
from support import custom, each_dtype, expect, normal, scaled_gradient, sine


@each_dtype
def test_a_scale_error_fails_in_each_dtype(dtype):
    x = normal(8, 32, dtype=dtype)
    right = check(sine(), x)
    expect(right, "pass")
    assert 0 < right.resolution < 0.2
    assert right.evaluations > 0
    assert check(sine(1.01), x).faults[0].pattern == "scaled"


def test_a_fault_is_located_in_the_named_argument():
    def zero_one(g, x):
        g = g.clone()
        g[3, 5] = 0
        return g

    def function(scale, pair, *, flag=True):
        return {
            "sum": scale * pair[0] + custom(torch.clone, zero_one)(pair[1]),
            "index": pair[0].argmax(),
        }

    (fault,) = check(function, (2.0, [normal(6, 8), normal(6, 8, seed=1)])).faults
    assert (fault.tensor, fault.count, fault.worst[0].coordinates) == ("pair[1]", 1, (3, 5))


def test_only_marked_inputs_are_checked_if_any_is():
    def function(a, b):
        return a * scaled_gradient(2)(b)

    expect(check(function, (normal(5).requires_grad_(), normal(5))), "pass")
    expect(check(function, (normal(5), normal(5))), "fail", "gradient of b")


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128], ids=str)
def test_complex(dtype):
    z = normal(4, 4, dtype=dtype)
    expect(
        check(lambda a, b: (a @ b.conj(), a.abs()), (z, z.T), modes=("rev", "fwd"), order=2), "pass"
    )
    expect(check(custom(torch.exp, lambda g, x: g * x.exp()), z), "fail")


def test_mixed_dtypes_and_integer_inputs():
    def function(x, weight, labels):
        return functional.cross_entropy((x.float() * weight).to(x.dtype), labels)

    expect(
        check(function, (normal(6, 9, dtype=torch.bfloat16), normal(9), torch.arange(6))), "pass"
    )


@each_dtype
def test_a_module_and_its_parameters(dtype):
    torch.manual_seed(0)
    layers = torch.nn.Linear(6, 8), torch.nn.BatchNorm1d(8), torch.nn.Tanh(), torch.nn.Dropout()
    module = torch.nn.Sequential(*layers).to(dtype)
    x = normal(16, 6, dtype=dtype)
    expect(check(module, x), "pass")
    module[0].forward = lambda x: functional.linear(
        x, scaled_gradient(1.2)(module[0].weight), module[0].bias
    )
    assert [fault.tensor for fault in check(module, x).faults] == ["0.weight"]


def test_a_closure_over_the_input_is_not_taken_for_a_constant():
    weight = normal(5).requires_grad_()
    expect(check(lambda _: sine()(weight), weight), "pass")
    expect(check(lambda _: sine(2)(weight), weight), "fail")
    assert torch.equal(weight, normal(5))


def test_captured_tensors_and_casts_are_widened_too():
    weight = normal(16, 16, dtype=torch.bfloat16)
    result = check(
        lambda x: (x @ weight).float().tanh().bfloat16(), normal(4, 16, dtype=torch.bfloat16) / 8
    )
    expect(result, "pass")
    assert "note" not in str(result)


def test_an_f64_function_that_casts_is_judged_as_its_cast():
    x = normal(4, 16, dtype=torch.float64)
    expect(check(lambda x: x.float().sin().double(), x), "pass", "judged as f32")
    expect(check(lambda x: sine(1.001)(x.float()).double(), x), "fail")


def only_in(dtype, function):
    def restricted(x):
        if x.dtype != dtype:
            raise TypeError("unsupported dtype")
        return function(x)

    return restricted


def test_a_function_with_no_f64_is_differenced_alone():
    x = normal(8, 16)
    expect(check(only_in(torch.float32, sine()), x), "pass", "does not run in f64")
    expect(check(only_in(torch.float32, sine(1.01)), x), "fail")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_in_16_bits_its_f32_form_is_the_truth(dtype):
    def refusing_f64(function):
        return lambda x: only_in(dtype if x.itemsize == 2 else torch.float32, function)(x)

    x, weights = normal(8, 64, dtype=dtype), normal(64, 64, seed=1) / 8
    for after in (torch.clone, lambda y: y @ weights.to(y.dtype)):
        right = check(refusing_f64(lambda x, after=after: after(sine()(x))), x)
        expect(right, "pass", "so the truth is the function in f32")
        expect(check(refusing_f64(lambda x, after=after: after(sine(1.05)(x))), x), "fail")


def test_a_known_loss_widens_the_budgets_and_is_reported():
    x, loss = normal(8, 16), {"known_loss": (1000, "a table of cosines")}
    expect(check(sine(1.0001), x), "fail")
    expect(check(sine(1.0001), x, config=loss), "pass", "known loss of 1000x: a table of cosines")
    expect(check(sine(1.05), x, config=loss), "fail", "known loss of 1000x")


def test_a_kernel_that_misreads_f64_is_not_blamed():
    def reads_f32(x):
        return (
            torch.from_numpy(x.detach().numpy().view("float32")[: x.numel()].clip(-9, 9))
            .sin()
            .nan_to_num()
            .to(x.dtype)
        )

    expect(
        check(custom(reads_f32, lambda g, x: g * x.cos()), normal(64)),
        "inconclusive",
        "other values in f64",
    )
    expect(check(custom(reads_f32, lambda g, x: g * x.sin()), normal(64)), "fail")


@each_dtype
@pytest.mark.parametrize(
    "reference", [torch.sin, lambda x: __import__("numpy").sin(x.numpy()), "sin"]
)
def test_a_reference_is_the_truth(dtype, reference):
    x = normal(8, 16, dtype=dtype)
    expect(check(only_in(dtype, sine()), x, reference), "pass")
    expect(check(only_in(dtype, torch.tanh), x, reference), "fail", "value of output")


def test_a_catalogue_reference_takes_attributes():
    x = normal(4, 6)
    expect(check(lambda x: x.softmax(0), x, Catalogue("softmax", axis=0)), "pass")
    expect(check(lambda x: x.softmax(0), x, "softmax"), "fail")
    expect(check(torch.nn.LayerNorm(6), x, "layer_norm", properties="all"), "pass")


def test_forward_mode_needs_no_backward():
    def refuse(g, x):
        raise NotImplementedError

    x = normal(40)
    expect(check(custom(torch.sin, refuse, lambda t, x: t * x.cos()), x, modes=("fwd",)), "pass")
    expect(
        check(custom(torch.sin, refuse, lambda t, x: t * x.sin()), x, modes=("fwd",)),
        "fail",
        "tangent of output",
    )


@pytest.mark.parametrize("modes", [("rev",), ("fwd",)])
def test_second_order(modes):
    x = normal(40)
    wrong = custom(torch.sin, lambda g, x: g * scaled_gradient(1.01)(x).cos())
    expect(check(sine(), x, order=2, modes=modes), "pass")
    expect(check(wrong, x, modes=modes), "pass")
    expect(check(wrong, x, order=2, modes=modes), "fail")


def test_domains():
    a = torch.tensor([[2.0, 1], [1, 2]], dtype=torch.float64)
    for domains in (
        Domain.positive_definite(),
        ["symmetric"],
        {0: "symmetric"},
        {"a": "symmetric"},
    ):
        expect(check(lambda a: torch.linalg.cholesky(a), a, domains=domains), "pass")
    expect(check(torch.linalg.cholesky, a), "fail")


def test_inputs_at_the_edge_of_what_a_function_takes():
    def strict(x):
        if (x < 0).any():
            raise ValueError("negative")
        return x * x + x

    x = torch.tensor([0.0, 0.5, 1])
    expect(check(strict, x), "inconclusive", "give domains")
    expect(check(strict, x, domains=Domain.range(0, 1)), "pass")


def test_properties_upstream_and_config():
    x = normal(40)
    nan_at_zero = custom(torch.abs, lambda g, x: g * x / x.abs())
    expect(check(nan_at_zero, x), "pass")
    expect(check(nan_at_zero, x, properties=["Subgradient"]), "fail")
    expect(check(custom(torch.sin, lambda g, x: x.cos()), x, upstream=torch.ones(40)), "pass")
    for config in (Config(rtol=0.1), {"arithmetic": "bf16"}):
        expect(check(sine(1.001), x, config=config), "pass")
    expect(check(sine(1 + 1e-12), x.double(), "sin", config="strict"), "fail")


def test_strided_and_stride_0_upstream_gradients():
    def assumes_contiguous(g, x):
        return g.as_strided(x.shape, x.stride()) * x.cos()

    def assumes_no_broadcast(g, x):
        return g * x.cos() * (0 not in g.stride())

    expect(
        check(custom(torch.sin, assumes_contiguous), normal(4, 6)), "fail", "transposed upstream"
    )
    expect(
        check(custom(torch.sin, assumes_no_broadcast), normal(4, 6)), "fail", "stride-0 upstream"
    )


def test_an_input_keeps_its_strides():
    contiguous_only = custom(torch.sin, lambda g, x: g * x.cos() * x.is_contiguous())
    expect(check(contiguous_only, normal(4, 6)), "pass")
    expect(check(contiguous_only, normal(6, 4).T), "fail")
    expect(check(contiguous_only, normal(4, 6), properties=["LayoutInvariance"]), "fail")


@pytest.mark.parametrize("x", [normal(4, 6), normal(6, 4).T], ids=["contiguous", "transposed"])
def test_changed_tensors(x):
    scratch = custom(lambda x: x.data.mul_(2).clone(), lambda g, x: 2 * g)
    expect(check(scratch, x), "fail", "the forward kernel changed the input")
    expect(
        check(custom(lambda x: 2 * x, lambda g, x: g.mul_(2)), x),
        "fail",
        "changed the upstream gradient",
    )


def test_a_detached_output():
    x = normal(9)
    expect(check(lambda x: x.sin().detach(), x), "fail", "output is detached")
    expect(check(lambda x: (x.sin(), x.cos().detach()), x), "fail", "output[1] is detached")
    expect(check(lambda x: (x.sin(), x.cos().detach()), x, upstream=(normal(9, seed=1), 0)), "pass")


@each_dtype
def test_unwritten_memory(dtype):
    def writes_only_positive(g, x):
        gradient = torch.empty_like(x)
        gradient[x > 0] = g[x > 0]
        return gradient

    expect(
        check(custom(torch.relu, writes_only_positive), normal(50, dtype=dtype)),
        "fail",
        "never written",
    )


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: functional.dropout(x),
        lambda x: x * torch.rand_like(x),
        lambda x: x * __import__("random").random(),
    ],
)
def test_a_random_forward_is_held_to_one_seed(draw):
    expect(check(draw, normal(64)), "pass")
    expect(check(lambda x: draw(scaled_gradient(1.05)(x)), normal(64)), "fail")


@pytest.mark.parametrize(
    "draw", [torch.rand_like, torch.bernoulli, lambda x: torch.native_dropout(x, 0.5, True)[0]]
)
def test_draws_are_the_same_in_f64(draw):
    x = normal(64).sigmoid().bfloat16()
    expect(check(lambda x: x * draw(x), x), "pass", "ForwardConsistency: pass")
    expect(check(lambda x: scaled_gradient(1.1)(x) * draw(x), x), "fail")


def test_other_draws_are_noticed_though_they_give_nearly_the_same_values():
    def pick(x):
        return x[(64 * torch.rand(8, dtype=x.dtype)).long()]

    x = (8 + normal(64) / 32).bfloat16()
    expect(check(pick, x), "pass")
    expect(check(lambda x: pick(scaled_gradient(1.1)(x)), x), "fail")


def test_a_backward_that_draws_a_new_mask_fails():
    expect(
        check(custom(functional.dropout, lambda g, x: functional.dropout(g)), normal(64)), "fail"
    )


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"inputs": torch.arange(3)}, ValueError, "at least one floating-point"),
        ({"inputs": normal(3).to_mkldnn()}, NotImplementedError, "mkldnn"),
        ({"fn": torch.argmax}, ValueError, "returns no floating-point"),
        ({"reference": "sine"}, ValueError, "sin"),
        ({"reference": "sum"}, ValueError, "shapes"),
        ({"reference": Catalogue("sin", axis=1)}, ValueError, "axis"),
        ({"reference": 3}, TypeError, "reference"),
        ({"order": 3}, ValueError, "order"),
        ({"modes": ("reverse",)}, ValueError, "modes"),
        ({"seed": -1}, ValueError, "seed"),
        ({"properties": ["Linear"]}, ValueError, "Linearity"),
        ({"domains": {"y": "positive"}}, ValueError, "'y'"),
        ({"upstream": torch.ones(4)}, ValueError, "shape"),
        ({"config": {"stencil": "wide"}}, ValueError, "stencil"),
        ({"config": "slow"}, ValueError, "strict"),
    ],
)
def test_misuse_names_its_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        check(**{"fn": torch.sin, "inputs": normal(3), **arguments})


def test_tensors_in_a_dataclass_are_not_skipped():
    holder = dataclasses.make_dataclass("Holder", ["y"])
    expect(check(lambda x: (x.tanh(), holder([sine()(x)])), normal(8)), "pass")
    expect(check(lambda x: (x.tanh(), holder([sine(2)(x)])), normal(8)), "fail")
    expect(check(lambda x, held: x * held.y, (normal(8), holder(normal(8)))), "pass")
    with pytest.raises(NotImplementedError, match=r"held\.y requires grad"):
        check(lambda x, held: x * held.y, (normal(8), holder(normal(8).requires_grad_())))


def test_a_detached_use_of_the_callers_tensor_beside_the_argument_is_a_constant():
    x = normal(8).requires_grad_()
    expect(check(lambda y: y * x.detach(), x), "pass")


@each_dtype
def test_rms_norm_keeps_the_eps_of_its_dtype_in_f64(dtype):
    x = normal(8, 64, dtype=dtype) / 1024
    expect(check(lambda x: functional.rms_norm(x, (64,)), x), "pass")
    expect(check(lambda x: functional.rms_norm(x, (64,), eps=1e-6), x), "pass")
    expect(check(lambda x: functional.rms_norm(scaled_gradient(1.05)(x), (64,)), x), "fail")


def test_a_function_that_reads_its_dtype_is_told_to_give_a_reference():
    result = check(lambda x: (x * x + torch.finfo(x.dtype).eps).sqrt(), normal(64) / 64)
    expect(result, "fail", "finfo")


def test_a_context_of_any_name_is_no_argument():
    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(c, x):
            return 2 * x

        @staticmethod
        def backward(c, upstream):
            return upstream

    assert [fault.tensor for fault in check(Twice.apply, normal(3)).faults] == ["x"]
