"""The examples of docs/quantised.md."""

import torch
from torch.nn import functional

import gradcheck


def to_fp8(x):
    scale = x.float().abs().amax(1, keepdim=True).clamp(min=1e-12) / 448
    return (x / scale).to(torch.float8_e4m3fn).float() * scale


class Fp8Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, weight)
        return (to_fp8(x) @ to_fp8(weight).T).to(x.dtype)

    @staticmethod
    def backward(ctx, upstream):
        x, weight = ctx.saved_tensors
        return to_fp8(upstream) @ to_fp8(weight.T).T, to_fp8(upstream.T) @ to_fp8(x.T).T


def test_linear():
    torch.manual_seed(0)
    x, weight = torch.randn(64, 96).bfloat16(), torch.randn(512, 96).bfloat16()
    result = gradcheck.torch.check(
        Fp8Linear.apply, (x, weight), reference=functional.linear, config={"arithmetic": "fp8"}
    )
    print(result)
    assert result.verdict == "pass"


def test_fake_quantiser():
    def fake_quantise(x):
        return torch.fake_quantize_per_tensor_affine(x, 0.25, 0, -8, 7)

    def surrogate(x):
        level = (x / 0.25).round().detach()
        return x * ((level >= -8) & (level <= 7))

    x = torch.randn(64, 96, generator=torch.Generator().manual_seed(0))
    assert gradcheck.torch.check(fake_quantise, x, surrogate=surrogate).verdict == "pass"
