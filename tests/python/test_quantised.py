"""Kernels that quantise their operands, or round stochastically."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import pytest
import torch
from torch.nn import functional

import gradcheck
from quantised_layers import E4M3, FAULTS, INT8, RECIPES, can_have, linear, operands
from support import custom, expect, normal

each_recipe = pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)


def check(recipe, fault="", upstream=None, features=512, dtype=torch.bfloat16, **config):
    return gradcheck.torch.check(
        linear(recipe, fault),
        operands(dtype, features=features),
        reference=functional.linear,
        upstream=upstream,
        config={"arithmetic": recipe.arithmetic, **config},
    )


@each_recipe
def test_a_right_layer_passes_at_two_resolutions(recipe):
    result = check(recipe)
    expect(result, "pass", f"at values that {recipe.arithmetic} rounds")
    assert result.resolution < 0.2 < result.coarse_resolution
    expect(check(recipe, features=75, upstream=1 / 3000), "pass")


@pytest.mark.parametrize(
    ("name", "fault"),
    [(name, fault) for name in RECIPES for fault in FAULTS if can_have(RECIPES[name], fault)],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_each_fault_fails(name, fault, dtype):
    features = 520 if "partial" in fault else 512
    expect(check(RECIPES[name], fault, features=features, dtype=dtype), "fail")


def test_e4m3_fails_for_a_gradient_whose_range_needs_e5m2():
    upstream = (normal(64, 512) * 2.0 ** -(20 * (torch.arange(64)[:, None] % 2))).bfloat16()
    recipe = RECIPES["fp8 per tensor"]
    expect(check(recipe, upstream=upstream), "pass")
    expect(check(replace(recipe, gradient_grid=E4M3), upstream=upstream), "fail")


def test_what_int8_cannot_hold_is_undecided():
    x, weight = torch.ones(1, 1), torch.tensor([[1.0], [1000.0], [1.0]])
    result = gradcheck.torch.check(
        linear(RECIPES["int8"]),
        (x, weight),
        reference=functional.linear,
        upstream=torch.tensor([[1.0, 0.0, 1.0]]),
        config={"arithmetic": "int8"},
    )
    expect(result, "inconclusive", "int8 cannot hold the smallest values")


@pytest.mark.parametrize(
    ("name", "told"),
    [("fp8 per row", "fp8 or mxfp8"), ("nvfp4", "nvfp4 or mxfp4"), ("int8", "int8")],
)
def test_a_kernel_that_declares_nothing_is_told_what_fits(name, told):
    expect(check(RECIPES[name], arithmetic=None), "fail", f"declare the arithmetic {told}")


@pytest.mark.parametrize("name", ["mxfp8", "nvfp4"])
def test_rotated_operands_need_their_declaration(name):
    recipe = replace(RECIPES[name], is_rotated=True)
    expect(check(recipe), "fail", "declare that it quantises intermediates")
    expect(check(recipe, quantised="intermediates"), "pass", "only a bias or a gross error")
    expect(check(recipe, "a neighbouring row's scale", quantised="intermediates"), "fail")


def test_a_wrong_forward_pass_fails_in_four_bits():
    right = linear(RECIPES["nvfp4"])
    for factor, quantised in ((1.05, "operands"), (0.5, "intermediates")):
        result = gradcheck.torch.check(
            lambda x, w, f=factor: custom(lambda y: f * y, lambda g, y: g)(right(x, w)),
            operands(torch.bfloat16),
            reference=functional.linear,
            config={"arithmetic": "nvfp4", "quantised": quantised},
        )
        expect(result, "fail", "ForwardConsistency: fail")


def test_a_frozen_weight_gets_exact_values_too():
    x, weight = operands(torch.float32)
    result = gradcheck.torch.check(
        linear(RECIPES["mxfp4"]),
        (x.requires_grad_(), weight),
        reference=functional.linear,
        config={"arithmetic": "mxfp4"},
    )
    expect(result, "pass")
    assert result.resolution < 1e-4


def test_a_function_that_only_casts_needs_no_reference_and_one_that_rounds_does():
    def cast(x):
        return x.to(torch.float8_e5m2).to(x.dtype)

    config, inputs = {"arithmetic": "fp8"}, operands(torch.bfloat16)
    weight = inputs[1].sign()
    product = custom(
        lambda x: cast(x) @ weight.to(x.dtype).T, lambda g, x: cast(g) @ weight.to(g.dtype)
    )
    expect(gradcheck.torch.check(product, inputs[0], config=config), "pass")
    result = gradcheck.torch.check(linear(RECIPES["mxfp8"]), inputs, config=config)
    expect(result, "inconclusive", "give a reference or a surrogate")


@each_recipe
def test_stochastic_rounding(recipe):
    def with_rounding(rounding):
        rounded = replace(recipe, gradient_rounding=rounding)
        return check(rounded, features=128, rounding="stochastic")

    expect(with_rounding("stochastic"), "pass", "the mean over 64 seeds shows no bias")
    expect(with_rounding("truncated"), "fail")
    expect(with_rounding("nearest"), "inconclusive", "no gradient changes with the seed")
    # In int8 that is a bias of 0.1%.
    if recipe.arithmetic != "int8":
        expect(with_rounding("few random bits"), "fail")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn], ids=str)
def test_a_result_that_is_rounded_stochastically(dtype):
    def sine(factor, offset):
        def backward(g, x):
            exact = factor * g.float() * x.float().cos()
            size = exact.abs().clamp(min=torch.finfo(dtype).tiny)
            step = size.log2().floor().exp2() * torch.finfo(dtype).eps
            return ((exact.abs() / step + offset(exact)).floor() * step).copysign(exact).to(dtype)

        function = custom(lambda x: x.float().sin(), backward)
        x, config = normal(64, 256).to(dtype), {"rounding": "stochastic"}
        return gradcheck.torch.check(function, x, reference=torch.sin, config=config)

    expect(sine(1, torch.rand_like), "pass")
    expect(sine(1.01, torch.rand_like), "fail")
    expect(sine(1, torch.zeros_like), "fail")


def test_dropout_keeps_its_mask_while_the_rounding_varies():
    noisy = custom(torch.clone, lambda g, x: g * (1 + (torch.rand_like(g) - 0.5) / 64))
    result = gradcheck.torch.check(
        lambda x: noisy(functional.dropout(x)),
        normal(32, 64, dtype=torch.bfloat16),
        config={"rounding": "stochastic"},
    )
    expect(result, "pass", "the mean over 64 seeds")


@pytest.mark.parametrize("make_key", [jax.random.key, jax.random.PRNGKey])
def test_jax_gets_other_keys(make_key):
    def check_with(offset):
        def backward(key, g):
            scale = jnp.abs(g).max() / 127
            levels = jnp.floor(jnp.abs(g) / scale + offset(key, g.shape))
            return 2 * jnp.sign(g) * levels * scale, None

        function = jax.custom_vjp(lambda x, key: 2 * x)
        function.defvjp(lambda x, key: (2 * x, key), backward)
        arguments = jnp.asarray(normal(64, 64).numpy()), make_key(0)
        config = {"arithmetic": "int8", "rounding": "stochastic"}
        return gradcheck.jax.check(function, arguments, config=config)

    expect(check_with(jax.random.uniform), "pass", "the mean over 64 seeds")
    expect(check_with(lambda key, shape: 0), "fail")


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"rounding": "up"}, "nearest, stochastic"),
        ({"quantised": "intermediates"}, "need an arithmetic"),
        ({"arithmetic": "tf32", "quantised": "intermediates"}, "expected fp8"),
        ({"arithmetic": "fp4"}, "mxfp4, nvfp4"),
    ],
)
def test_a_wrong_declaration_is_refused(config, words):
    with pytest.raises(ValueError, match=words):
        gradcheck.torch.check(torch.sin, normal(3), config=config)


@pytest.mark.parametrize("name", ["fp8 per row", "mxfp4", "nvfp4", "int8"])
@pytest.mark.parametrize("rounding", ["down", "truncated"])
def test_rounding_that_leans_one_way_fails(name, rounding):
    expect(check(replace(RECIPES[name], gradient_rounding=rounding)), "fail", "between the levels")


def test_a_largest_value_of_240_is_exact_too():
    result = check(replace(RECIPES["fp8 per block"], grid=replace(E4M3, largest=240)))
    expect(result, "pass", "at values that fp8 rounds")


def test_products_in_bf16_between_f32_tensors():
    def with_fault(fault):
        function = linear(RECIPES["fp8 per row"], fault)
        return gradcheck.torch.check(
            lambda x, weight: function(x.bfloat16(), weight.bfloat16()).float(),
            operands(torch.float32),
            reference=functional.linear,
            config={"arithmetic": "fp8"},
        )

    expect(with_fault(""), "pass")
    expect(with_fault("a dropped term"), "fail")


def test_a_kink_after_a_quantised_product_is_undecided_and_hides_no_gross_fault():
    def with_fault(fault):
        function = linear(RECIPES["mxfp8"], fault)
        return gradcheck.torch.check(
            lambda x, weight: function(x, weight).relu(),
            operands(torch.bfloat16, features=64),
            reference=lambda x, weight: functional.linear(x, weight).relu(),
            config={"arithmetic": "mxfp8", "quantised": "intermediates"},
        )

    expect(with_fault(""), "inconclusive", "crosses a kink")
    expect(with_fault("the wrong 8-bit format"), "fail")


@pytest.mark.parametrize("arithmetic", ["fp8", "int8"])
@pytest.mark.parametrize("side", [32, 128])
def test_a_weight_with_a_scale_for_each_tile(arithmetic, side):
    grid = E4M3 if arithmetic == "fp8" else INT8

    def with_scales(moved):
        def backward(upstream, weight):
            tiles = weight.unflatten(1, (-1, side)).unflatten(0, (-1, side))
            scales = tiles.abs().amax((1, 3), keepdim=True) / grid.largest
            return upstream @ (grid.rounded(tiles / scales) * moved(scales)).reshape(256, 256)

        class Product(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x, weight):
                ctx.save_for_backward(weight)
                return x @ weight.T

            @staticmethod
            def backward(ctx, upstream):
                return backward(upstream, *ctx.saved_tensors), None

        x, weight = operands(torch.float32, rows=16, width=256, features=256)
        config = {"arithmetic": arithmetic}
        return gradcheck.torch.check(Product.apply, (x.requires_grad_(), weight), config=config)

    expect(with_scales(lambda scales: scales), "pass")
    expect(with_scales(lambda scales: scales.roll(1, 0)), "fail")
    expect(with_scales(lambda scales: scales.roll(1, 2)), "fail")
    if arithmetic == "fp8":
        expect(with_scales(lambda scales: scales.transpose(0, 2)), "fail")
