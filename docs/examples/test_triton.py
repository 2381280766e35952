"""The examples of docs/triton.md."""

import torch
import triton
import triton.language as tl

import gradcheck

gradcheck.triton.use_interpreter()


@triton.jit
def swish_forward(x_pointer, y_pointer, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_pointer + i, i < n).to(tl.float32)
    tl.store(y_pointer + i, x * tl.sigmoid(x), i < n)


@triton.autotune([triton.Config({"BLOCK": block}) for block in (256, 1024)], key=["n"])
@triton.jit
def swish_backward(x_pointer, upstream_pointer, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_pointer + i, i < n).to(tl.float32)
    slope = tl.sigmoid(x) * (1 + x * (1 - tl.sigmoid(x)))
    tl.store(upstream_pointer + i, tl.load(upstream_pointer + i, i < n) * slope, i < n)


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        x = x.contiguous()
        y, n = torch.empty_like(x), x.numel()
        swish_forward[(triton.cdiv(n, 512),)](x, y, n, BLOCK=512)
        ctx.save_for_backward(x)
        return y

    @staticmethod
    def backward(ctx, upstream):
        (x,), upstream, n = ctx.saved_tensors, upstream.contiguous(), upstream.numel()
        swish_backward[lambda config: (triton.cdiv(n, config["BLOCK"]),)](x, upstream, n)
        return upstream


def test_swish():
    x = torch.randn(12, 200, dtype=torch.bfloat16, generator=torch.Generator().manual_seed(0))
    gradcheck.torch.check(Swish.apply, x, overwrites="upstream").require_pass()
