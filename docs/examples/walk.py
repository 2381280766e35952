"""The numbers of docs/method.md: a bf16 RMS norm, right and with the weight left out of its sum."""

import torch
from torch import Tensor

import gradcheck.torch


class RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x: Tensor, weight: Tensor, is_wrong: bool) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.is_wrong = is_wrong
        return torch.rms_norm(x, weight.shape, weight, 1e-5)

    @staticmethod
    def backward(ctx, upstream: Tensor) -> tuple[Tensor, None, None]:
        inner = torch.promote_types(upstream.dtype, torch.float32)
        v, x, weight = (each.to(inner) for each in (upstream, *ctx.saved_tensors))
        rstd = (x.square().mean(-1, keepdim=True) + 1e-5).rsqrt()
        along = (v * (1 if ctx.is_wrong else weight) * x * rstd).mean(-1, keepdim=True)
        return (rstd * (v * weight - x * rstd * along)).to(upstream.dtype), None, None


torch.manual_seed(0)
x = torch.randn(64, 4096).bfloat16().requires_grad_()
weight = (1 + torch.randn(4096) / 4).bfloat16()
dense = (torch.randn(x.shape).sign() * (0.5 + torch.rand(x.shape))).bfloat16()
sparse = dense * (torch.arange(4096) == 4095)

for name, v in ("dense", dense), ("sparse", sparse):
    for kernel, at, is_wrong in ("truth", x.double(), 0), ("right", x, 0), ("wrong", x, 1):
        (g,) = torch.autograd.grad(RmsNorm.apply(at, weight.to(at), is_wrong), at, v.to(at))
        rms, median = g.double().square().mean().sqrt(), g.abs().median()
        print(f"{name} {kernel}: g[0, 3] = {g[0, 3]:.4g}, rms {rms:.3g}, median {median:.3g}")

right, wrong = (gradcheck.torch.check(RmsNorm.apply, (x, weight, each)) for each in (False, True))
print(right, wrong, sep="\n")
assert (right.verdict, wrong.verdict) == ("pass", "fail")
