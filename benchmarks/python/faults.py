"""Right and faulty backward kernels, for the comparison with other checkers."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Forward = Callable[..., Tensor]
Backward = Callable[..., Tensor]
"""From the upstream gradient and the inputs to the first input's gradient."""


@dataclass
class Case:
    name: str
    forward: Forward
    inputs: Sequence[Tensor]
    """The first gets the gradient."""
    faults: dict[str, Backward]

    def output(self, *inputs: Tensor) -> Tensor:
        """Computed in f32 or wider and rounded once, as a fused kernel's is."""
        return self.forward(*map(_widened, inputs)).to(inputs[0].dtype)

    def right(self, upstream: Tensor, *inputs: Tensor) -> Tensor:
        return plain_gradient(self.forward, _widened(upstream), *map(_widened, inputs)).to(
            inputs[0].dtype
        )


def plain_gradient(forward: Forward, upstream: Tensor, x: Tensor, *others: Tensor) -> Tensor:
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        return torch.autograd.grad(forward(x, *others), x, upstream)[0]


def _widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


def twins(dtype: torch.dtype, rows: int, width: int) -> Iterator[Case]:
    """Common ops, each with the generic faults of the C++ benchmark."""
    generator = torch.Generator().manual_seed(0)

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, dtype=torch.float64).to(dtype)

    labels = torch.randint(width, (rows,), generator=generator)
    ops: dict[str, tuple[Forward, list[Tensor]]] = {
        "tanh": (torch.tanh, []),
        "gelu": (functional.gelu, []),
        "swiglu": (lambda gate, up: functional.silu(gate) * up, [normal(rows, width)]),
        "softmax": (lambda x: x.softmax(-1), []),
        "log_softmax": (lambda x: x.log_softmax(-1), []),
        "logsumexp": (lambda x: x.logsumexp(-1), []),
        "layer_norm": (
            lambda x, weight: functional.layer_norm(x, (width,), weight),
            [normal(width)],
        ),
        "matmul": (torch.matmul, [normal(width, width)]),
        "attention": (
            lambda q, k, v: (q @ k.T / math.sqrt(width)).softmax(-1) @ v,
            [normal(rows, width), normal(rows, width)],
        ),
        "cross_entropy": (lambda x, y: functional.cross_entropy(x, y, reduction="none"), [labels]),
    }
    for name, (forward, others) in ops.items():
        case = Case(name, forward, [normal(rows, width), *others], {})
        first, second = torch.randperm(rows * width, generator=generator)[:2].tolist()
        case.faults = _generic_faults(case.right, first, second)
        yield case


def _generic_faults(right: Backward, first: int, second: int) -> dict[str, Backward]:
    def after(change: Callable[[Tensor], object]) -> Backward:
        def backward(*arguments: Tensor) -> Tensor:
            gradient = right(*arguments).contiguous().clone()
            change(gradient.view(-1))
            return gradient

        return backward

    def swap(flat: Tensor) -> None:
        flat[[first, second]] = flat[[second, first]]

    def without_first_term(upstream: Tensor, *inputs: Tensor) -> Tensor:
        kept = upstream.contiguous().clone()
        kept.view(-1)[0] = 0
        return right(kept, *inputs)

    return {
        "scaled by 1.01": after(lambda flat: flat.mul_(1.01)),
        "scaled by 1.001": after(lambda flat: flat.mul_(1.001)),
        "a term dropped": without_first_term,
        # Fresh memory most often holds zeros.
        "a tail unwritten": after(lambda flat: flat[-3:].zero_()),
        "one element zeroed": after(lambda flat: flat[first].zero_()),
        "two swapped": after(swap),
        "upstream ignored": lambda upstream, *inputs: right(torch.ones_like(upstream), *inputs),
    }


def reported(dtype: torch.dtype) -> Iterator[Case]:
    """Some kinds of fault from tests/faults/, each in the dtypes that show it."""

    def case(name: str, forward: Forward, values: Any, faulty: Backward, *others: Tensor) -> Case:
        return Case(
            name, forward, [torch.tensor(values, dtype=dtype), *others], {"as reported": faulty}
        )

    def norm_without_eps(g: Tensor, x: Tensor) -> Tensor:
        return plain_gradient(lambda x: functional.layer_norm(x, (3,), eps=0), g, x)

    def softmax_over_upstream(g: Tensor, x: Tensor) -> Tensor:
        y = x.softmax(-1)
        return g.copy_(y * (g - (g * y).sum()))

    def sum_in_order(g: Tensor, bias: Tensor) -> Tensor:
        return sum(g, start=torch.zeros_like(bias))

    def with_stride_one(g: Tensor, x: Tensor) -> Tensor:
        read = g if g.stride(0) != 0 else torch.cat([g[:1], torch.zeros_like(g[1:])])
        return read[:, None].expand_as(x).clone()

    def pool(x: Tensor) -> Tensor:
        return functional.avg_pool1d(x[None], 2, ceil_mode=True)[0]

    indices = torch.tensor([0, 0, 2])
    yield case("broadcast, not summed", lambda x: x.expand(100) * 2, [0.5], lambda g, x: 2 * g[:1])
    yield case(
        "gather assigns",
        lambda x, i: x[i],
        [0.5, 1, 2],
        lambda g, x, i: torch.zeros_like(x).index_put_((i,), g),
        indices,
    )
    yield case(
        "stride-0 upstream misread", lambda x: x.sum(-1), [[0.5, 1], [2, 3]], with_stride_one
    )
    yield case("logsumexp ignores g", lambda x: x.logsumexp(0), [0.5, 1], lambda g, x: x.softmax(0))
    yield case("power as p y / x", lambda x: x**2, [0, 1, 2], lambda g, x: g * 2 * x**2 / x)
    yield case(
        "every tie gets all", lambda x: x.amax(), [0.6, 0.6, 0.3], lambda g, x: g * (x == x.amax())
    )
    yield case(
        "eps in the forward only",
        lambda x: functional.layer_norm(x, (3,)),
        [0.003, -0.003, 0.001],
        norm_without_eps,
    )
    yield case("overhanging window", pool, [0.5, 1, 2], lambda g, x: g[[0, 0, 1]] / 2)
    yield case("result written over g", lambda x: x.softmax(-1), [0.5, 1, 2], softmax_over_upstream)
    if dtype in (torch.float16, torch.bfloat16):
        yield case(
            "bias summed in 16 bits", lambda b: b.expand(1600, 8) * 1, [0.5] * 8, sum_in_order
        )
