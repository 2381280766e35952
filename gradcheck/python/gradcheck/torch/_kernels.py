"""A PyTorch function as the engine's kernels."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils.dlpack import from_dlpack

from gradcheck._core import Shaker
from gradcheck._kernels import Arrays, Kernels
from gradcheck._request import Output
from gradcheck._subject import require_same_shapes
from gradcheck.torch import _flat
from gradcheck.torch._flat import Call, Leaf
from gradcheck.torch._shaking import shake_backward, shaking_forward
from gradcheck.torch._state import State, empty_filled_with_nan


@dataclass
class _Pass:
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    copies: list[tuple[Tensor, Tensor]] = field(default_factory=list)
    """The engine's tensors that the function got a copy of, each with that copy."""
    shaker: Shaker | None = None

    def show_changes(self) -> None:
        for view, copy in self.copies:
            view.copy_(copy.detach())


class TorchKernels(Kernels):
    def __init__(
        self,
        call: Call,
        leaves: Sequence[Leaf],
        outputs: Sequence[Output],
        state: State,
        device: torch.device,
        *,
        is_wide: bool = False,
        is_reference: bool = False,
    ) -> None:
        """`device` is the engine's. A reference is evaluated on tensors that need no gradient."""
        super().__init__()
        self._call, self._leaves, self._outputs = call, leaves, outputs
        self._state, self._device = state, device
        self._is_wide, self._is_reference = is_wide, is_reference

    def outputs_at(self, inputs: Arrays | None) -> Arrays:
        run = self._start(inputs, not self._is_reference)
        return self._exported(self._apply(run.inputs))

    def own_inputs(self) -> list[Tensor]:
        """Copies of the caller's, for one call from the usual state."""
        return self._start(None, True).inputs

    def forward(self, inputs: Arrays | None, shaker: Shaker | None) -> tuple[Arrays, _Pass]:
        run = self._start(inputs, self.has_backward or not self._is_reference)
        with empty_filled_with_nan(), shaking_forward(shaker):
            run.outputs = self._apply(run.inputs)
        run.shaker = shaker
        run.show_changes()
        return self._exported(run.outputs), run

    def backward(self, state: _Pass, upstream: Arrays, wanted: Sequence[bool]) -> Arrays:
        inputs = [x for x, is_wanted in zip(state.inputs, wanted, strict=True) if is_wanted]
        seeds = [self._imported(v, y, state) for v, y in zip(upstream, state.outputs, strict=True)]
        shake_backward(state.shaker, state.outputs, inputs)
        with empty_filled_with_nan():
            gradients = _flat.gradients(state.outputs, seeds, inputs)
        found = iter(self._exported([None if g is None else _with_plain_nan(g) for g in gradients]))
        state.show_changes()
        return [next(found) if is_wanted else None for is_wanted in wanted]

    def jvp(self, inputs: Arrays, tangents: Arrays, shaker: Shaker | None) -> Arrays:
        run = self._start(inputs, True)
        with forward_ad.dual_level():
            duals = [
                x if t is None else forward_ad.make_dual(x, self._imported(t, x, run))
                for x, t in zip(run.inputs, tangents, strict=True)
            ]
            with empty_filled_with_nan(), shaking_forward(shaker):
                outputs = self._apply(duals)
            return self._exported([forward_ad.unpack_dual(y).tangent for y in outputs])

    def double_backward(
        self, inputs: Arrays, upstream: Arrays, cotangents: Arrays, shaker: Shaker | None
    ) -> tuple[Arrays, Arrays]:
        run = self._start(inputs, True)
        wanted = [x for x, c in zip(run.inputs, cotangents, strict=True) if c is not None]
        with empty_filled_with_nan():
            with shaking_forward(shaker):
                outputs = self._apply(run.inputs)
                seeds = [
                    self._imported(v, y, run).requires_grad_()
                    for v, y in zip(upstream, outputs, strict=True)
                ]
                first = _flat.gradients(outputs, seeds, wanted, create_graph=True)
            weights = [
                self._imported(c, x, run)
                for c, x in zip(cotangents, run.inputs, strict=True)
                if c is not None
            ]
            shake_backward(shaker, [g for g in first if g is not None], wanted + seeds)
            second = iter(self._exported(_flat.gradients(first, weights, wanted + seeds)))
        return [None if c is None else next(second) for c in cotangents], list(second)

    def _apply(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        outputs = list(self._call(inputs).values())
        require_same_shapes(self._outputs, [y.shape for y in outputs])
        return outputs

    def _start(self, arrays: Arrays | None, with_graph: bool) -> _Pass:
        self._state.reset()
        run = _Pass()
        for i, leaf in enumerate(self._leaves):
            given = leaf.tensor.detach().clone() if arrays is None else from_dlpack(arrays[i])
            x = _flat.widened(given) if self._is_wide else given.to(leaf.tensor.dtype)
            x = _laid_out_as(_on_device(x, leaf.tensor.device), leaf.tensor)
            if leaf.is_captured:
                x = self._state.borrow(leaf.tensor, x)
            if not leaf.differentiable and _flat.is_inexact(x):
                x = x.clone()  # It may be a running statistic, which the function is to update.
            elif x is not given and given.is_contiguous():
                run.copies.append((given, x))
            run.inputs.append(x.requires_grad_() if leaf.differentiable and with_graph else x)
        return run

    def _imported(self, array: object, like: Tensor, run: _Pass) -> Tensor:
        given = from_dlpack(array)
        tensor = _on_device(given, like.device).to(like.dtype)
        if tensor is not given and tensor.dtype == given.dtype and given.is_contiguous():
            run.copies.append((given, tensor))
        return tensor

    def _exported(self, tensors: Sequence[Tensor | None]) -> Arrays:
        arrays = [
            None
            if t is None
            else contiguous(_flat.widened(t) if self._is_wide else t, self._device)
            for t in tensors
        ]
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
        return arrays


def contiguous(tensor: Tensor, device: torch.device) -> Tensor:
    """In a form that DLPack takes."""
    tensor = tensor.detach()
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    if tensor._is_zerotensor():
        tensor = torch.zeros_like(tensor)
    return tensor.resolve_conj().resolve_neg().to(device).contiguous()


def _with_plain_nan(gradient: Tensor) -> Tensor:
    """PyTorch's bf16 NaN can have the bits that mark memory as never written."""
    if gradient.dtype != torch.bfloat16 or gradient.layout != torch.strided:
        return gradient
    return gradient.masked_fill(gradient.isnan(), torch.nan)


def _on_device(tensor: Tensor, device: torch.device) -> Tensor:
    """With the same strides."""
    if tensor.device == device or tensor.is_contiguous():
        return tensor.to(device)
    span = 1 + sum(
        (extent - 1) * stride for extent, stride in zip(tensor.shape, tensor.stride(), strict=True)
    )
    return tensor.as_strided((span,), (1,)).to(device).as_strided(tensor.shape, tensor.stride())


def _laid_out_as(tensor: Tensor, original: Tensor) -> Tensor:
    """With the caller's strides, unless the engine chose others, or elements would share memory."""
    if original.is_contiguous() or not tensor.is_contiguous():
        return tensor
    reach = 0
    for stride, extent in sorted(zip(original.stride(), original.shape, strict=True)):
        if extent > 1 and stride <= reach:
            return tensor
        reach += (extent - 1) * stride
    return tensor.new_empty_strided(original.shape, original.stride()).copy_(tensor)
