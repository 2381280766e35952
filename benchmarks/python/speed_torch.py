"""The parts of the speed benchmark that run beside torch.autograd.gradcheck."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import gradcheck.torch
from speed_table import Row, at_least, at_most, duration

Function = Callable[..., Tensor]
Shapes = list[tuple[int, ...]]


def softmax(x: Tensor) -> Tensor:
    return x.softmax(-1)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias)


SMALL: dict[str, tuple[Function, Shapes]] = {
    "tanh 64x64": (torch.tanh, [(64, 64)]),
    "softmax 64x64": (softmax, [(64, 64)]),
    "layer_norm 32x128": (layer_norm, [(32, 128), (128,), (128,)]),
    "matmul 64x64x64": (torch.matmul, [(64, 64)] * 2),
    "conv2d 1x3x16x16": (functional.conv2d, [(1, 3, 16, 16), (4, 3, 3, 3)]),
    "attention 1x2x32x16": (functional.scaled_dot_product_attention, [(1, 2, 32, 16)] * 3),
}
LARGE: dict[str, tuple[Function, Shapes]] = {
    "tanh": (torch.tanh, [(1024, 1024)]),
    "softmax": (softmax, [(1024, 1024)]),
    "layer_norm": (layer_norm, [(1024, 1024), (1024,), (1024,)]),
    "matmul": (torch.matmul, [(1024, 1024)] * 2),
}


class OneElementZeroed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        spoiled = gradient.clone()
        spoiled[613, 271] = 0
        return spoiled


def with_one_element_zeroed(function: Function) -> Function:
    return lambda x, *rest: function(OneElementZeroed.apply(x), *rest)  # type: ignore[no-untyped-call]


def inputs_of(shapes: Shapes) -> tuple[Tensor, ...]:
    torch.manual_seed(0)
    return tuple(torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes)


def quickest(call: Callable[[], object], repeats: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def expect(verdict: str, function: Function, inputs: tuple[Tensor, ...]) -> None:
    result = gradcheck.torch.check(function, inputs)
    if result.verdict != verdict:
        raise RuntimeError(f"expected {verdict}, got\n{result}")


def beside_slow_mode() -> Iterator[Row]:
    ratios = []
    for name, (function, shapes) in SMALL.items():
        inputs = inputs_of(shapes)
        peer = quickest(partial(torch.autograd.gradcheck, function, inputs), 2)
        own = quickest(partial(expect, "pass", function, inputs), 5)
        ratios.append(peer / own)
        yield at_least(name, f"{duration(peer)} / {duration(own)}", peer / own, 10)
    yield at_least("geometric mean", "", statistics.geometric_mean(ratios), 100)


def beside_fast_mode() -> Iterator[Row]:
    """The peer gets the right kernel: on a fault that it sees, it would run its slow mode."""
    for name, (function, shapes) in LARGE.items():
        inputs = inputs_of(shapes)
        peer = quickest(partial(torch.autograd.gradcheck, function, inputs, fast_mode=True), 5)
        passing = quickest(partial(expect, "pass", function, inputs), 3)
        own = quickest(partial(expect, "fail", with_one_element_zeroed(function), inputs), 3)
        detail = f"{duration(own)} / {duration(peer)}; the right kernel takes {duration(passing)}"
        yield at_most(f"{name} 1024x1024", detail, own / peer, 3)
