"""A PyTorch function as the engine's kernels."""

import operator
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import Parameter
from torch.utils.dlpack import from_dlpack

from gradcheck import _progress
from gradcheck._core import Perturber
from gradcheck._kernels import Arrays, Kernels, is_out_of_memory
from gradcheck._request import Output
from gradcheck._subject import require_same_shapes
from gradcheck.torch import _flat
from gradcheck.torch._asserts import Guarding
from gradcheck.torch._flat import Call, Leaf
from gradcheck.torch._perturbing import perturb_backward, perturbing_forward
from gradcheck.torch._state import State
from gradcheck.torch._strides import strided_copy, writable_copy
from gradcheck.torch._unwritten import FillingWithNan, with_nans_of
from gradcheck.torch._widening import WIDER

_Value = TypeVar("_Value")
_Tensors = Sequence[Tensor | None]


@dataclass
class _Pass:
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    copies: list[tuple[Tensor, Tensor]] = field(default_factory=list)
    """The engine's tensors that the function got a copy of, each with that copy."""
    states: list[tuple[Tensor, Tensor]] = field(default_factory=list)
    """The same for those that the forward pass may update, as it does a running statistic."""
    perturber: Perturber | None = None
    filled: "_Pass | None" = None
    """The same pass once more, with NaN in fresh memory."""

    def show_changes(self) -> None:
        for view, copy in self.copies:
            view.copy_(copy.detach())


class TorchKernels(Kernels):
    is_wide = False
    wide_dtype = torch.float64
    """What it computes in, if it is wide. The engine gets f64 all the same."""
    is_reference = False
    """It is evaluated on tensors that need no gradient."""
    is_eager = False
    """It goes round torch.compile, as any run that is watched does."""
    may_assert = False
    """Moved inputs are first tried under a guard."""
    shares_graph = True
    """A backward pass may run part of the caller's own graph."""
    has_own_kernels = True
    """Else it runs only PyTorch's, and one look for unwritten memory is enough."""

    def __init__(
        self,
        call: Call,
        leaves: Sequence[Leaf],
        outputs: Sequence[Output],
        state: State,
        device: torch.device,
    ) -> None:
        """`device` is the engine's."""
        super().__init__()
        self._call, self._leaves, self._outputs = call, leaves, outputs
        self._state, self._device = state, device
        self._fully_written: set[str] = set()
        self.mode_at: Callable[[Arrays | None], AbstractContextManager[object]] = nullcontext
        """Gives the mode for a call at these inputs. It may run the function itself first."""
        self.backward_mode: Callable[[], AbstractContextManager[object]] | None = None
        self._mode: AbstractContextManager[object] = nullcontext()
        self._is_narrow = any(x.differentiable and x.tensor.dtype in WIDER for x in leaves)

    def take_stray_accesses(self) -> list[str]:
        return self._state.launches.take_stray_accesses()

    def outputs_at(self, inputs: Arrays | None) -> Arrays:
        with self._state.compiler.bypassed(self.is_eager):
            return self._exported(self._apply(self._start(inputs, not self.is_reference).inputs))

    def own_inputs(self) -> list[Tensor]:
        """Copies of the caller's, for one call from the usual state."""
        return self._start(None, True).inputs

    def forward(self, inputs: Arrays | None, perturber: Perturber | None) -> tuple[Arrays, _Pass]:
        filled = self._filled("backward", perturber, lambda: self._forward(_copies(inputs), None))
        with self._plain(perturber):
            run = self._forward(inputs, perturber)
        run.filled = filled
        return self._exported(_marked(run.outputs, filled.outputs if filled else None)), run

    def backward(self, state: _Pass, upstream: Arrays, wanted: Sequence[bool]) -> Arrays:
        further, spare = state.filled, state.filled and _copies(upstream)
        with self._plain(state.perturber):
            plain = self._backward(state, upstream, wanted)
        filled = further and self._filled(
            "backward", None, lambda: self._backward(further, spare or [], wanted)
        )
        gradients = self._settled("backward", plain, filled or None)
        found = iter(self._exported([None if g is None else _with_plain_nan(g) for g in gradients]))
        return [next(found) if is_wanted else None for is_wanted in wanted]

    def jvp(self, inputs: Arrays, tangents: Arrays, perturber: Perturber | None) -> Arrays:
        return self._in_both_ways("jvp", self._jvp, perturber, inputs, tangents)

    def double_backward(
        self, inputs: Arrays, upstream: Arrays, cotangents: Arrays, perturber: Perturber | None
    ) -> tuple[Arrays, Arrays]:
        second = iter(
            self._in_both_ways("second", self._second, perturber, inputs, upstream, cotangents)
        )
        return [None if c is None else next(second) for c in cotangents], list(second)

    def _forward(self, inputs: Arrays | None, perturber: Perturber | None) -> _Pass:
        run = self._start(inputs, self.has_backward or not self.is_reference)
        with perturbing_forward(perturber):
            run.outputs = self._apply(run.inputs)
        run.perturber = perturber
        run.show_changes()
        return run

    def _backward(self, run: _Pass, upstream: Arrays, wanted: Sequence[bool]) -> _Tensors:
        inputs = [x for x, is_wanted in zip(run.inputs, wanted, strict=True) if is_wanted]
        seeds = [self._imported(v, y, run) for v, y in zip(upstream, run.outputs, strict=True)]
        before = [x.clone() for _, x in run.states]
        perturb_backward(run.perturber, run.outputs, inputs)
        self._announce()
        if self.seed and self.keeps_forward_draws:
            self._state.reseed(self.seed)
        # A compiled backward pass may reuse what was saved for it, so only the caller's is kept.
        gradients = _flat.gradients(
            run.outputs, seeds, inputs, retain_graph=self.shares_graph, mode=self.backward_mode
        )
        for (view, x), old in zip(run.states, before, strict=True):
            if view.is_contiguous() and not _flat.are_equal(x, old):
                run.copies.append((view, x))
        run.show_changes()
        return gradients

    def _jvp(self, inputs: Arrays, tangents: Arrays, perturber: Perturber | None) -> _Tensors:
        run = self._start(inputs, True)
        with forward_ad.dual_level():
            duals = [
                x if t is None else forward_ad.make_dual(x, self._imported(t, x, run))
                for x, t in zip(run.inputs, tangents, strict=True)
            ]
            for leaf, dual in zip(self._leaves, duals, strict=True):
                self._state.lend(leaf.slots, dual)
            with perturbing_forward(perturber):
                outputs = self._apply(duals)
            return [forward_ad.unpack_dual(y).tangent for y in outputs]

    def _second(
        self, inputs: Arrays, upstream: Arrays, cotangents: Arrays, perturber: Perturber | None
    ) -> _Tensors:
        run = self._start(inputs, True)
        wanted = [x for x, c in zip(run.inputs, cotangents, strict=True) if c is not None]
        with perturbing_forward(perturber):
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
        perturb_backward(perturber, [g for g in first if g is not None], wanted + seeds)
        return _flat.gradients(first, weights, wanted + seeds)

    def _in_both_ways(
        self, kind: str, work: Callable[..., _Tensors], perturber: Perturber | None, *arrays: Arrays
    ) -> Arrays:
        filled = self._filled(kind, perturber, lambda: work(*map(_copies, arrays), None))
        with self._plain(perturber):
            return self._exported(self._settled(kind, work(*arrays, perturber), filled))

    def _plain(self, perturber: Perturber | None) -> AbstractContextManager[None]:
        return self._state.compiler.bypassed(self.is_eager or perturber is not None)

    def _filled(
        self, kind: str, perturber: Perturber | None, work: Callable[[], _Value]
    ) -> _Value | None:
        """A further run, if one is due. Only its NaNs count: it may take other paths."""
        if self.is_wide or perturber is not None or kind in self._fully_written:
            return None
        try:
            with self._state.compiler.bypassed(), FillingWithNan():
                return work()
        except Exception as exception:
            if is_out_of_memory(exception):
                raise
            return None

    def _settled(self, kind: str, plain: _Tensors, filled: _Tensors | None) -> _Tensors:
        marked = _marked(plain, filled)
        if not self.has_own_kernels and all(map(operator.is_, marked, plain)):
            self._fully_written.add(kind)
        return marked

    def _announce(self) -> None:
        """Tells Triton's launches whose they are, and forgets what those of other passes did."""
        self._state.launches.is_as_shipped = self._is_narrow and not self.is_wide
        self._state.launches.stray_accesses.clear()
        self._state.tuning.is_for_truth = self.is_wide

    def _apply(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        _progress.count_call()
        self._announce()
        with self._mode:
            outputs = list(self._call(inputs).values())
        require_same_shapes(self._outputs, [y.shape for y in outputs])
        return outputs

    def _start(self, arrays: Arrays | None, with_graph: bool) -> _Pass:
        if self.may_assert and arrays is not None:
            inputs = self._load(_copies(arrays), with_graph).inputs
            with self._state.compiler.bypassed(), Guarding():
                self._call(inputs)
        self._mode = self.mode_at(arrays)
        return self._load(arrays, with_graph)

    def _load(self, arrays: Arrays | None, with_graph: bool) -> _Pass:
        self._state.reset()
        if self.seed and not self.keeps_forward_draws:
            self._state.reseed(self.seed)
        run = _Pass()
        for i, leaf in enumerate(self._leaves):
            given = leaf.tensor.detach().clone() if arrays is None else from_dlpack(arrays[i])
            x = (
                _flat.widened(given, self.wide_dtype)
                if self.is_wide
                else given.to(leaf.tensor.dtype)
            )
            x = _laid_out_as(_on_device(x, leaf.tensor.device), leaf.tensor)
            if leaf.is_captured:
                x = self._state.borrow(leaf.tensor, x)
            if not leaf.differentiable and _flat.is_inexact(x):
                x = x.clone()
                run.states.append((given, x))
            elif x is not given and given.is_contiguous():
                run.copies.append((given, x))
            # The compiler makes other code for a plain tensor.
            if type(leaf.tensor) is Parameter and x is not leaf.tensor:
                x = Parameter(x, requires_grad=False)
            run.inputs.append(x.requires_grad_() if leaf.differentiable and with_graph else x)
            self._state.lend(leaf.slots, x)
        return run

    def _imported(self, array: object, like: Tensor, run: _Pass) -> Tensor:
        given = from_dlpack(array)
        tensor = _on_device(given, like.device).to(like.dtype)
        if tensor is not given and tensor.dtype == given.dtype and given.is_contiguous():
            run.copies.append((given, tensor))
        return tensor

    def _exported(self, tensors: _Tensors) -> Arrays:
        arrays = [
            None if t is None else contiguous(_flat.widened(t) if self.is_wide else t, self._device)
            for t in tensors
        ]
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
        return arrays


def _marked(plain: _Tensors, filled: _Tensors | None) -> _Tensors:
    return plain if not filled else list(map(with_nans_of, filled, plain))


def _copies(arrays: Arrays | None) -> Arrays | None:
    """For a run whose changes to them must not show."""
    if arrays is None:
        return None
    tensors = [None if array is None else from_dlpack(array) for array in arrays]
    return [None if x is None else strided_copy(x, x.device) for x in tensors]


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
    values = gradient.detach()
    return values.masked_fill(values.isnan(), torch.nan)


def _on_device(tensor: Tensor, device: torch.device) -> Tensor:
    """With the same strides."""
    return tensor if tensor.device == device else strided_copy(tensor, device)


def _laid_out_as(tensor: Tensor, original: Tensor) -> Tensor:
    """With the caller's strides, unless the engine chose others, or elements would share memory."""
    if original.is_contiguous() or not tensor.is_contiguous():
        return tensor
    return writable_copy(tensor, like=original)
