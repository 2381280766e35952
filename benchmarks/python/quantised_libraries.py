"""torchao's quantised training layers in their emulated modes, and PyTorch's fake quantisers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from quantised_layers import operands, straight_through


@dataclass(frozen=True)
class Case:
    name: str
    fn: Callable[..., Tensor]
    inputs: tuple[Tensor, ...]
    formula: Callable[..., Tensor]
    """The reference if there is an arithmetic, and else the surrogate."""
    arithmetic: str | None = None


def _with_weight(layer: torch.nn.Module, x: Tensor, weight: Tensor) -> Tensor:
    y: Tensor = torch.func.functional_call(layer, {"weight": weight}, (x,))
    return y


def _linear_layers(dtype: torch.dtype) -> Iterator[tuple[str, Any, str]]:
    from torchao import float8, quantize_
    from torchao.prototype import qat, quantized_training
    from torchao.prototype.moe_training import mxfp8_linear as mx
    from torchao.prototype.mx_formats import config as mx_config

    def plain() -> torch.nn.Sequential:
        return torch.nn.Sequential(torch.nn.Linear(128, 256, bias=False, dtype=dtype))

    for recipe in ("tensorwise", "rowwise", "rowwise_with_gw_hp"):
        config = float8.Float8LinearConfig.from_recipe_name(recipe)
        object.__setattr__(config, "emulate", True)
        yield (
            f"float8 {recipe}",
            float8.convert_to_float8_training(plain(), config=config)[0],
            "fp8",
        )

    def mx_product(element: Any, mode: Any, x: Tensor, weight: Tensor) -> Any:
        casts = mx_config.MXFP8Dim0CastKernelChoice.TORCH, mx_config.MXFP8Dim1CastKernelChoice.TORCH
        emulated = mx.KernelPreference.EMULATED
        return mx.mx_mm.apply(x, weight, *[element] * 3, 32, emulated, *casts, mode, False)

    for arithmetic, element in (("mxfp8", torch.float8_e4m3fn), ("mxfp4", torch.float4_e2m1fn_x2)):
        for mode in (mx_config.ScaleCalculationMode.FLOOR, mx_config.ScaleCalculationMode.RCEIL):
            yield f"mx_mm {arithmetic} {mode.name}", partial(mx_product, element, mode), arithmetic
        fake = qat.MXFakeQuantizeConfig(dtype=element)
        layer = qat.MXFakeQuantizedLinear.from_linear(plain()[0], fake, fake)
        yield f"QAT {arithmetic}", layer, arithmetic
    fake = qat.NVFP4FakeQuantizeConfig()
    yield "QAT nvfp4", qat.NVFP4FakeQuantizedLinear.from_linear(plain()[0], fake, fake), "nvfp4"
    model = plain()
    quantize_(model, quantized_training.Int8MixedPrecisionTrainingConfig(module_swap=True))
    yield "int8 mixed precision", model[0], "int8"


def _clipped(x: Tensor, scale: Tensor, zero: Tensor | int, lowest: int, highest: int) -> Tensor:
    """A fake quantiser with a zero point, and a mask that is taken of the rounded level."""
    ratio = x / scale
    level = ratio + (ratio.round() - ratio).detach() + zero
    held = level.detach().round()
    inside = (held >= lowest) & (held <= highest)
    return (torch.where(inside, level, held.clamp(lowest, highest)) - zero) * scale


def torchao_cases(dtype: torch.dtype, seed: int) -> Iterator[Case]:
    from torchao.quantization import qat

    x, weight = operands(dtype, seed, 64, 128, 256)
    for name, layer, arithmetic in _linear_layers(dtype):
        fn = partial(_with_weight, layer) if isinstance(layer, torch.nn.Module) else layer
        yield Case(name, fn, (x, weight), functional.linear, arithmetic)

    def with_learned_range(quantiser: Any, w: Tensor, scale: Tensor) -> Any:
        return torch.func.functional_call(quantiser, {"scale": scale}, (w,))

    def in_groups(w: Tensor, scale: Tensor) -> Tensor:
        return straight_through(w, scale.repeat_interleave(32, 1))

    int4 = torch.int4  # type: ignore[attr-defined]
    learned = qat.IntxFakeQuantizer(
        qat.IntxFakeQuantizeConfig(int4, group_size=32, is_dynamic=False, range_learning=True)
    )
    qat.initialize_fake_quantizers(learned, (weight,))
    inputs = weight, 0.7 * learned.scale.detach()
    yield Case("QAT int4, learned range", partial(with_learned_range, learned), inputs, in_groups)
    fixed = qat.IntxFakeQuantizer(qat.IntxFakeQuantizeConfig(int4, group_size=32, is_dynamic=False))
    fixed(0.7 * weight)
    yield Case(
        "QAT int4, fixed range", fixed, (weight,), lambda w: in_groups(w, fixed.scale.double())
    )


def pytorch_cases(dtype: torch.dtype, seed: int) -> Iterator[Case]:
    x = operands(dtype, seed)[0]
    scales = 0.15 + 0.1 * torch.rand(64, generator=torch.Generator().manual_seed(seed))
    zeros = torch.arange(64, dtype=torch.int32) % 3
    yield Case(
        "fake_quantize_per_tensor_affine",
        lambda x: torch.fake_quantize_per_tensor_affine(x, 0.1875, 2, -8, 7),
        (x,),
        lambda x: _clipped(x, torch.tensor(0.1875), 2, -8, 7),
    )
    yield Case(
        "fake_quantize_per_channel_affine",
        lambda x: torch.fake_quantize_per_channel_affine(x, scales, zeros, 0, -8, 7),
        (x,),
        lambda x: _clipped(x, scales.double()[:, None], zeros[:, None], -8, 7),
    )
    yield Case(
        "_fake_quantize_learnable_per_tensor_affine",
        lambda x, s: torch._fake_quantize_learnable_per_tensor_affine(x, s, torch.ones(1), -8, 7),
        (x, scales[:1]),
        lambda x, s: _clipped(x, s, 1, -8, 7),
    )
    yield Case(
        "_fake_quantize_learnable_per_channel_affine",
        lambda x, s: torch._fake_quantize_learnable_per_channel_affine(
            x, s, zeros.float(), 0, -8, 7
        ),
        (x, scales),
        lambda x, s: _clipped(x, s[:, None], zeros[:, None], -8, 7),
    )
