"""Emulated quantised layers, each right or with one planted fault."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Grid:
    """A floating-point format, or with no exponents an integer one."""

    fraction_bits: int
    least_exponent: int
    largest: float

    def step_at(self, x: Tensor) -> Tensor:
        exponent = (torch.frexp(x).exponent - 1).clamp(min=self.least_exponent)
        return torch.exp2((exponent - self.fraction_bits).to(x.dtype))

    def rounded(self, x: Tensor, rounding: str = "nearest") -> Tensor:
        step = self.step_at(x)
        size = x.abs() / step
        if rounding == "nearest":
            size = size.round()
        elif rounding == "truncated":
            size = size.floor()
        elif rounding == "down":
            size = torch.where(x > 0, size.floor(), size.ceil())
        elif rounding == "few random bits":
            size = (size + (4 * torch.rand_like(size)).floor() / 4).floor()
        else:
            size = (size + torch.rand_like(size)).floor()
        return (size * step).clamp(max=self.largest).copysign(x)


E4M3, E5M2, E2M1, INT8 = Grid(3, -6, 448), Grid(2, -14, 57344), Grid(1, 0, 6), Grid(7, 7, 127)


@dataclass(frozen=True)
class Recipe:
    arithmetic: str
    grid: Grid
    block: int | None
    """The values that share a scale, along the axis that is summed. None is all of it."""
    scales: str = "exact"
    """Or "power of two", "e4m3", or "tensor" for one exact scale in all."""
    gradient_grid: Grid | None = None
    gradient_rounding: str = "nearest"
    is_rotated: bool = False


RECIPES = {
    "fp8 per tensor": Recipe("fp8", E4M3, None, "tensor", E5M2),
    "fp8 per row": Recipe("fp8", E4M3, None, gradient_grid=E5M2),
    "fp8 per block": Recipe("fp8", E4M3, 128),
    "mxfp8": Recipe("mxfp8", E4M3, 32, "power of two"),
    "mxfp4": Recipe("mxfp4", E2M1, 32, "power of two"),
    "nvfp4": Recipe("nvfp4", E2M1, 16, "e4m3"),
    "int8": Recipe("int8", INT8, None),
}
FAULTS = (
    "a neighbouring row's scale",
    "a neighbouring block's scale",
    "scales of the wrong axis",
    "a dropped term",
    "a scale 3% off",
    "a divisor 3% off",
    "an unhandled partial block",
    "the wrong 8-bit format",
)


def can_have(recipe: Recipe, fault: str) -> bool:
    if "block" in fault:
        return recipe.block is not None
    if "8-bit" in fault:
        return recipe.grid is E4M3
    return recipe.scales != "tensor" or not ("row" in fault or "axis" in fault)


def scales_of(x: Tensor, recipe: Recipe) -> Tensor:
    """One for each element."""
    width, largest = x.shape[1], recipe.grid.largest
    block = recipe.block or width
    sizes = functional.pad(x.abs(), (0, -width % block)).unflatten(1, (-1, block)).amax(2)
    if recipe.scales == "power of two":
        scales = torch.exp2(sizes.log2().floor() - torch.tensor(largest).log2().floor())
    elif recipe.scales == "e4m3":
        whole = sizes.max() / (largest * E4M3.largest)
        scales = E4M3.rounded(sizes / largest / whole) * whole
    else:
        scales = (sizes.max().expand_as(sizes) if recipe.scales == "tensor" else sizes) / largest
    return torch.where(scales > 0, scales, 1).repeat_interleave(block, 1)[:, :width]


def quantised(x: Tensor, recipe: Recipe, rounding: str = "nearest", fault: str = "") -> Tensor:
    """The values of a matrix after quantisation along its rows, in f32."""
    x = x.float()
    if recipe.is_rotated:
        hadamard = torch.tensor([[1.0, 1.0], [1.0, -1.0]])
        for _ in range(2):
            hadamard = torch.kron(hadamard, hadamard)
        x = (x.unflatten(1, (-1, 16)) @ hadamard / 4).flatten(1)
    if fault == "the wrong 8-bit format":
        scales = scales_of(x, replace(recipe, grid=E5M2))
        return E4M3.rounded(x / scales) * scales
    scales = scales_of(x, recipe)
    divisors = 1.03 * scales if fault == "a divisor 3% off" else scales
    codes = recipe.grid.rounded(x / divisors, rounding)
    if fault == "a neighbouring row's scale":
        scales = scales.roll(1, 0)
    elif fault == "a neighbouring block's scale":
        scales = scales.roll(recipe.block or 0, 1)
    elif fault == "scales of the wrong axis":
        scales = scales_of(x.T, recipe).T
    elif fault == "a dropped term":
        codes[:, codes.shape[1] * 2 // 3] = 0
    elif fault == "a scale 3% off":
        scales = 1.03 * scales
    elif fault == "an unhandled partial block":
        codes[:, codes.shape[1] - codes.shape[1] % (recipe.block or 1) :] = 0
    return codes * scales


def linear(recipe: Recipe, fault: str = "") -> Callable[[Tensor, Tensor], Tensor]:
    """A fault lies in the upstream gradient, as the gradient of x quantises it."""
    of_gradient = replace(recipe, grid=recipe.gradient_grid or recipe.grid)

    class QuantisedLinear(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
            ctx.save_for_backward(x, weight)
            return (quantised(x, recipe) @ quantised(weight, recipe).T).to(x.dtype)

        @staticmethod
        def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor]:
            x, weight = ctx.saved_tensors
            by_rows = quantised(upstream, of_gradient, recipe.gradient_rounding, fault)
            by_columns = quantised(upstream.T, of_gradient, recipe.gradient_rounding)
            return (
                (by_rows @ quantised(weight.T, recipe).T).to(x.dtype),
                (by_columns @ quantised(x.T, recipe).T).to(weight.dtype),
            )

    def quantised_linear(x: Tensor, weight: Tensor) -> Tensor:
        y: Tensor = QuantisedLinear.apply(x, weight)  # type: ignore[no-untyped-call]
        return y

    return quantised_linear


def operands(
    dtype: torch.dtype, seed: int = 0, rows: int = 64, width: int = 96, features: int = 512
) -> tuple[Tensor, Tensor]:
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(rows, width, generator=generator)
    return x.to(dtype), (torch.randn(features, width, generator=generator) / 10).to(dtype)


def learned_step(fault: str = "") -> Callable[[Tensor, Tensor], Tensor]:
    """A fake quantiser to the levels from -8 to 7."""

    class LearnedStep(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, step: Tensor) -> Tensor:
            ctx.save_for_backward(x, step)
            return ((x.float() / step.float()).round().clamp(-8, 7) * step).to(x.dtype)

        @staticmethod
        def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor]:
            x, step = ctx.saved_tensors
            ratio = x.float() / step.float()
            level = ratio.round()
            inside = (level >= -8) & (level <= (8 if fault == "a mask off by one level" else 7))
            outside = 0 if fault == "a lacking term" else level.clamp(-8, 7)
            slopes = torch.where(inside, level - ratio, outside)
            return upstream * inside, (upstream * slopes).sum_to_size(step.shape).to(step.dtype)

    def fake_quantise(x: Tensor, step: Tensor) -> Tensor:
        y: Tensor = LearnedStep.apply(x, step)  # type: ignore[no-untyped-call]
        return y

    return fake_quantise


def straight_through(x: Tensor, step: Tensor, lowest: int = -8, highest: int = 7) -> Tensor:
    """The surrogate of a fake quantiser whose mask is that of the rounded level."""
    ratio = x / step
    level = ratio + (ratio.round() - ratio).detach()
    is_inside = (level.detach() - (lowest + highest) / 2).abs() < (highest - lowest + 1) / 2
    return torch.where(is_inside, level, level.detach().clamp(lowest, highest)) * step
