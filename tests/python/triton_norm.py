"""An RMS norm in Triton, with faults to choose from."""

import torch
import triton
import triton.language as tl

from support import custom

WIDTH = 200


@triton.jit
def norm_forward(x_pointer, y_pointer, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    i, inside = tl.program_id(0) * width + columns, columns < width
    x = tl.load(x_pointer + i, inside, 0).to(tl.float32)
    tl.store(y_pointer + i, x * tl.rsqrt(tl.sum(x * x) / width + 1e-6), inside)


@triton.jit
def norm_backward(x_pointer, v_pointer, g_pointer, width, fault: tl.constexpr, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0) * width, tl.arange(0, BLOCK)
    squares, products = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.float32)
    for start in range(0, width, BLOCK):
        i, inside = row + start + columns, start + columns < width
        x = tl.load(x_pointer + i, inside, 0).to(tl.float32)
        v = tl.load(v_pointer + i, inside or fault == "unmasked load", 0).to(tl.float32)
        squares += x * x
        products = x * v if fault == "last block only" else products + x * v
    rstd = tl.rsqrt(tl.sum(squares) / width + 1e-6)
    mean = tl.sum(products) / (BLOCK if fault == "padded mean" else width)
    for start in range(0, width, BLOCK):
        i, inside = row + start + columns, start + columns < width
        x = tl.load(x_pointer + i, inside, 0).to(tl.float32)
        g = rstd * (tl.load(v_pointer + i, inside, 0) - x * rstd * rstd * mean)
        tl.store(g_pointer + i, g, inside or fault == "unmasked store")


def rms_norm(fault="", blocks=(256,)):
    tuned = triton.autotune([triton.Config({"BLOCK": n}) for n in blocks], key=[])(norm_backward)

    def forward(x):
        y = torch.empty_like(x)
        norm_forward[(len(x),)](x, y, WIDTH, 256)
        return y

    def backward(v, x):
        g = torch.empty_like(x)
        tuned[(len(x),)](x, v.contiguous(), g, WIDTH, fault)
        return g

    return custom(forward, backward)
