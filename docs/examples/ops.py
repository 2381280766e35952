"""A Python plug-in: gradcheck fuzz --plugin ops.py --time 1m"""

import torch
from torch import Tensor

import gradcheck.torch


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x: Tensor) -> Tensor:
        y = x * x
        ctx.save_for_backward(x, y)
        return y

    @staticmethod
    def backward(ctx, upstream: Tensor) -> Tensor:
        x, y = ctx.saved_tensors
        return upstream * 2 * y / x  # NaN at 0


def project(x: Tensor, weight: Tensor, *, scale: float) -> Tensor:
    return scale * (x @ weight)


def project_shapes(draw: gradcheck.FuzzDraw) -> list[tuple[int, ...]]:
    width = draw.extent("width")
    return [(draw.extent("rows"), width), (width, draw.extent("columns"))]


OPS = [
    gradcheck.torch.Op("square", Square.apply, fuzz_shapes="elementwise"),
    gradcheck.torch.Op(
        "project",
        project,
        inputs=("x", "weight"),
        attrs={"scale": 1.0},
        attr_choices={"scale": [1.0, 0.125]},
        examples=[[(7, 29), (29, 5)]],
        fuzz_shapes=project_shapes,
        dtypes=("f32", "f64"),
    ),
]
