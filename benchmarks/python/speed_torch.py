"""The parts of the speed benchmark that run beside torch.autograd.gradcheck."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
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
        spoiled[53, 271] = 0
        return spoiled


def with_one_element_zeroed(function: Function) -> Function:
    return lambda x, *rest: function(OneElementZeroed.apply(x), *rest)  # type: ignore[no-untyped-call]


def inputs_of(shapes: Shapes, dtype: torch.dtype = torch.float64) -> tuple[Tensor, ...]:
    torch.manual_seed(0)
    return tuple(torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes)


def quickest(call: Callable[[], object], repeats: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def expect(verdict: str, function: Function, inputs: Sequence[Tensor]) -> None:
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
        yield at_least(name, f"{duration(peer)} / {duration(own)}", peer / own, 60)
    yield at_least("geometric mean", "", statistics.geometric_mean(ratios), 300)


@dataclass
class Meter:
    """A function that counts its calls and their time, and that of its backward passes."""

    function: Function
    calls: int = 0
    seconds: float = 0

    def __call__(self, *inputs: Tensor) -> Tensor:
        start = time.perf_counter()
        output = self.function(*inputs)
        self.calls += 1
        self.seconds += time.perf_counter() - start
        if output.grad_fn:
            output.grad_fn.register_prehook(lambda _: self._add(-time.perf_counter()))
            output.grad_fn.register_hook(lambda *_: self._add(time.perf_counter()))
        return output

    def _add(self, seconds: float) -> None:
        self.seconds += seconds


def calls() -> Iterator[Row]:
    for name, (function, shapes) in LARGE.items():
        meter = Meter(function)
        expect("pass", meter, inputs_of(shapes))
        yield at_most(f"{name} 1024x1024", "", meter.calls, 24)


def beside_fast_mode() -> Iterator[Row]:
    for name, (function, shapes) in LARGE.items():
        inputs, meter = inputs_of(shapes), Meter(function)
        peer = quickest(partial(torch.autograd.gradcheck, function, inputs, fast_mode=True), 7)
        own = quickest(partial(expect, "pass", function, inputs), 5)
        metered = quickest(partial(expect, "pass", meter, inputs), 1)
        detail = f"{duration(own)} / {duration(peer)}; {meter.seconds / metered:.0%} inside it"
        yield at_most(f"{name} 1024x1024", detail, own / peer, 5)


def layer_norm_in_f32(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """PyTorch's own CPU kernel sums the gradients of the weight and the bias in bf16, and fails."""
    return layer_norm(x.float(), weight.float(), bias.float()).to(x.dtype)


def in_bf16() -> Iterator[Row]:
    for name, (function, shapes) in LARGE.items():
        right = layer_norm_in_f32 if function is layer_norm else function
        narrow = quickest(partial(expect, "pass", right, inputs_of(shapes, torch.bfloat16)), 2)
        wide = quickest(partial(expect, "pass", function, inputs_of(shapes)), 2)
        detail = f"{duration(narrow)} / {duration(wide)}"
        yield at_most(f"{name} 1024x1024", detail, narrow / wide, 2)


def failures() -> Iterator[Row]:
    cases = [(f"{name} f64", f, inputs_of(shapes)) for name, (f, shapes) in LARGE.items()]
    softplus_inputs = inputs_of([(64, 4096)], torch.bfloat16)
    cases.append(("softplus bf16 64x4096", functional.softplus, softplus_inputs))
    for name, function, inputs in cases:
        passing = quickest(partial(expect, "pass", function, inputs), 2)
        failing = quickest(partial(expect, "fail", with_one_element_zeroed(function), inputs), 2)
        yield at_most(name, f"{duration(failing)} / {duration(passing)}", failing / passing, 3)


class Residual(torch.nn.Module):
    def __init__(self, parameters: int) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(8, 8) for _ in range(parameters // 2))

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = x + layer(x).tanh() / 4
        return x


def sum_of_sines(*inputs: Tensor) -> Tensor:
    return torch.stack(inputs).sin().sum(0)


def many_inputs() -> Iterator[Row]:
    def module(count: int, dtype: torch.dtype) -> tuple[Function, Sequence[Tensor]]:
        inputs = inputs_of([(4, 8)], dtype)
        return Residual(count).to(dtype), inputs

    def function(count: int, dtype: torch.dtype) -> tuple[Function, Sequence[Tensor]]:
        return sum_of_sines, inputs_of([(16,)] * count, dtype)

    for name, make, dtypes in (
        ("parameters", module, (torch.float64, torch.float32)),
        ("inputs", function, (torch.float64, torch.float32, torch.bfloat16)),
    ):
        for dtype in dtypes:
            many, few = (quickest(partial(expect, "pass", *make(n, dtype)), 3) for n in (100, 10))
            case = f"100 {name} / 10, {str(dtype).removeprefix('torch.')}"
            yield at_most(case, f"{duration(many)} / {duration(few)}", many / few, 12)


def gpt2_logits() -> Iterator[Row]:
    """In a process of its own, whose peak is then that of the check."""
    start = time.perf_counter()
    peak = float(subprocess.check_output([sys.executable, Path(__file__)], text=True)) / 1e9
    yield at_most("cross_entropy f32 4x1024x50304", duration(time.perf_counter() - start), peak, 12)


def _check_gpt2_logits() -> None:
    (logits,) = inputs_of([(4 * 1024, 50304)], torch.float32)
    expect("pass", functional.cross_entropy, (logits, torch.randint(50304, (4 * 1024,))))
    status = Path("/proc/self/status").read_text().split()
    print(1024 * int(status[status.index("VmHWM:") + 1]))


if __name__ == "__main__":
    _check_gpt2_logits()
