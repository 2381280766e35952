"""What torch.autograd.gradcheck demands of a function, besides right derivatives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from gradcheck.torch import _flat
from gradcheck.torch._subject import TorchSubject

_DENSE_PAIRS = 4
_SAMPLED_ROWS = 4


@dataclass(frozen=True)
class Demands:
    nondet_tol: float
    check_undefined_grad: bool
    check_batched_grad: bool
    check_batched_forward_grad: bool


def find_breach(subject: TorchSubject, modes: Sequence[str], demands: Demands) -> str | None:
    """The first, in words."""
    problem = _find_spoilt_input(subject)
    if "rev" in modes:
        problem = problem or _find_variation(subject, demands.nondet_tol) or _find_offset(subject)
    if "rev" in modes and demands.check_undefined_grad:
        problem = problem or _find_undefined_gradient_fault(subject)
    if "fwd" in modes and demands.check_undefined_grad:
        problem = problem or _find_undefined_tangent_fault(subject)
    return problem


class _Graph:
    """One call, for as many backward passes as are asked of it. A compiled backward pass may reuse
    what was saved for it, so each of those gets a new call."""

    def __init__(self, subject: TorchSubject) -> None:
        self._subject = subject
        self._is_kept = subject.shares_graph or not subject.state.compiler.is_used
        self._call()

    def gradients(self, upstream: Sequence[Tensor]) -> list[Tensor]:
        found = _flat.gradients(self.outputs, upstream, self._wanted, retain_graph=self._is_kept)
        gradients = [
            torch.zeros_like(x) if g is None else g.to_dense().clone()
            for g, x in zip(found, self._wanted, strict=True)
        ]
        if not self._is_kept:
            self._call()
        return gradients

    def _call(self) -> None:
        inputs = self._subject.own_inputs()
        self.outputs = list(self._subject.flat.call(inputs).values())
        self._wanted = [x for x in inputs if x.requires_grad]


def _find_spoilt_input(subject: TorchSubject) -> str | None:
    """The original calls the function on the same tensors again and again."""
    leaves, inputs = subject.flat.leaves, subject.own_inputs()
    if all(leaf.differentiable for leaf in leaves):
        return None
    first = [y.detach().clone() for y in subject.flat.call(inputs).values()]
    changed = {
        i: x.clone()
        for i, (leaf, x) in enumerate(zip(leaves, inputs, strict=True))
        if not leaf.differentiable and not _flat.are_equal(x, leaf.tensor)
    }
    if not changed:
        return None
    inputs = subject.own_inputs()
    for i, values in changed.items():
        inputs[i].copy_(values)
    if all(map(are_close, subject.flat.call(inputs).values(), first)):
        return None
    names = ", ".join(leaves[i].name for i in changed)
    return f"the forward pass changes {names}, and then gives other outputs"


def _find_variation(subject: TorchSubject, tolerance: float) -> str | None:
    """The tolerance is for each entry of the Jacobian. Sums of entries may vary by more, as with
    atomics, so they only say whether a few of its rows are enough."""
    graph = _Graph(subject)

    def varies(upstream: Sequence[Tensor], most: float) -> bool:
        pairs = zip(graph.gradients(upstream), graph.gradients(upstream), strict=True)
        return any(bool(((a - b).abs() > most).any()) for a, b in pairs)

    dense = _flat.normal_like(graph.outputs, 0)
    is_steady = not any(varies(dense, 0) for _ in range(_DENSE_PAIRS))
    if any(varies(row, tolerance) for row in _one_hot(graph.outputs, is_steady)):
        return f"two runs of the backward pass differ by more than nondet_tol={tolerance}"
    return None


def _one_hot(outputs: Sequence[Tensor], is_sample: bool) -> Iterator[list[Tensor]]:
    for k, output in enumerate(outputs):
        size = output.numel()
        for position in range(0, size, max(size // _SAMPLED_ROWS, 1) if is_sample else 1):
            upstream = [y.new_zeros(y.shape) for y in outputs]
            upstream[k].view(-1)[position] = 1
            yield upstream


def _find_offset(subject: TorchSubject) -> str | None:
    graph = _Graph(subject)
    if any(g.any() for g in graph.gradients([torch.zeros_like(y) for y in graph.outputs])):
        return "an upstream gradient of zeros does not give zeros"
    return None


class _PassesNothingBack(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, output: Tensor) -> Tensor:
        return output.clone()

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> None:
        return None


def _find_undefined_gradient_fault(subject: TorchSubject) -> str | None:
    """An undefined upstream gradient stands for zeros, whether one output has it or all do."""
    count = len(subject.outputs)
    for chosen in [range(count), *([k] for k in range(count) if count > 1)]:
        graph = _Graph(subject)
        for k in chosen:
            graph.outputs[k] = _PassesNothingBack.apply(graph.outputs[k])  # type: ignore[no-untyped-call]
        try:
            gradients = graph.gradients([torch.zeros_like(y) for y in graph.outputs])
        except Exception as exception:
            return f"check_undefined_grad: an undefined upstream gradient raised {exception!r}"
        if any(gradient.any() for gradient in gradients):
            return "check_undefined_grad: undefined upstream gradients do not give zeros"
    return None


def _find_undefined_tangent_fault(subject: TorchSubject) -> str | None:
    """An input with no tangent counts as one whose tangent is zero."""
    leaves = subject.flat.leaves
    moving = [i for i, leaf in enumerate(leaves) if leaf.differentiable]
    drawn = dict(zip(moving, _flat.normal_like((leaves[i].tensor for i in moving), 0), strict=True))

    def tangents_with(directions: dict[int, Tensor]) -> list[Tensor]:
        inputs = subject.own_inputs()
        with forward_ad.dual_level():
            for i, direction in directions.items():
                inputs[i] = forward_ad.make_dual(inputs[i], direction.clone())
            parts = map(forward_ad.unpack_dual, subject.flat.call(inputs).values())
            return [torch.zeros_like(y) if t is None else t.clone() for y, t in parts]

    for i in moving if len(moving) > 1 else ():
        others = {k: direction for k, direction in drawn.items() if k != i}
        expected = tangents_with({**others, i: torch.zeros_like(drawn[i])})
        try:
            actual = tangents_with(others)
        except Exception as exception:
            return f"check_undefined_grad: with no tangent for {leaves[i].name}, {exception!r}"
        if not all(map(are_close, actual, expected)):
            return f"check_undefined_grad: no tangent for {leaves[i].name} is not as one of zeros"
    return None


def are_close(actual: Tensor, expected: Tensor) -> bool:
    """As in the original for f64, which is all that it is made for."""
    if actual.dtype in (torch.float64, torch.complex128) or expected.numel() == 0:
        return torch.allclose(actual, expected)
    allowed = 4 * torch.finfo(expected.dtype).eps * float(expected.abs().max())
    return torch.allclose(actual, expected, atol=allowed)
