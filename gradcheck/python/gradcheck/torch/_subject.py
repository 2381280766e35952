"""A PyTorch function at its inputs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from gradcheck import _core
from gradcheck._kernels import Arrays, Kernels
from gradcheck._request import Input, Output
from gradcheck._result import Result
from gradcheck._subject import FunctionRaised, NoOutput, Subject
from gradcheck.torch import _flat
from gradcheck.torch._captures import find_captured
from gradcheck.torch._draws import Recording, Replaying
from gradcheck.torch._flat import Call, Flat
from gradcheck.torch._kernels import TorchKernels, contiguous
from gradcheck.torch._shaking import nodes_of
from gradcheck.torch._state import State
from gradcheck.torch._widening import WIDER, Widening

_HOST = torch.device("cpu")


class TorchSubject(Subject):
    has_strides = True

    def __init__(self, flat: Flat, state: State, skips_detached: bool = False) -> None:
        """With `skips_detached`, outputs with no graph are left out, unless all are."""
        self.flat, self.state = flat, state
        self.name, self.is_derivative = flat.name, flat.is_derivative
        self.inputs = [
            Input(leaf.name, leaf.position, contiguous(leaf.tensor, _HOST), leaf.differentiable)
            for leaf in flat.leaves
        ]
        place = next(leaf.tensor.device for leaf in flat.leaves if leaf.differentiable)
        self._device = place if place.type == "cuda" and _core.has_device(str(place)) else _HOST
        self.device = str(self._device)

        self.outputs = []
        given = self.own_inputs()
        self.trial = self._try(given)
        if self._mark_captured(given):
            self.trial = self._try(self.own_inputs())
        if skips_detached and (
            kept := {name: y for name, y in self.trial.items() if y.requires_grad}
        ):
            self.trial = kept
            self.flat = replace(
                self.flat, call=lambda xs: {n: y for n, y in flat.call(xs).items() if n in kept}
            )
        for name, output in self.trial.items():
            if output.dtype not in _flat.FLOATS:
                raise NotImplementedError(
                    f"{name}: gradients of {output.dtype} tensors cannot be checked"
                )
        self.outputs = [
            Output(name, tuple(y.shape), str(y.dtype).removeprefix("torch."))
            for name, y in self.trial.items()
        ]

    def kernels(self, has_backward: bool) -> Kernels:
        kernels = self._kernels(self.flat.call)
        kernels.has_backward = has_backward
        return kernels

    def widened(self) -> Kernels:
        modes: list[Widening] = []

        def widening(tensors: Sequence[Tensor]) -> dict[str, Tensor]:
            modes[:] = [self._widening()]
            with modes[0]:
                return self.flat.call(tensors)

        try:
            kernels = self._kernels(widening, is_wide=True)
            kernels.outputs_at(None)
        except Exception:
            # A kernel inside may need the narrow tensor that it is given.
            return self._tried(self._kernels(self._in_f64, is_wide=True))
        if not modes[0].was_needed:
            kernels = self._kernels(self.flat.call, is_wide=True)
        kernels.removed_cast = modes[0].removed_cast()
        kernels.is_f64_inside = self._is_built_in()
        return self._tried(kernels)

    def reference(self, function: Callable[..., Any]) -> Kernels:
        call = self.flat.bind(function)

        def widening(tensors: Sequence[Tensor]) -> dict[str, Tensor]:
            with Widening(False):
                return call(tensors)

        # A module's buffers have to be widened too.
        has_buffers = isinstance(function, torch.nn.Module) and any(
            True for _ in function.buffers()
        )
        try:
            return self._tried(
                self._kernels(widening if has_buffers else call, is_wide=True, is_reference=True)
            )
        except Exception as exception:
            raise FunctionRaised(f"the reference of {self.name}", exception) from None

    def upstream(self, given: Any) -> Arrays:
        values = [value for value in pytree.tree_leaves(given) if value is not None]
        if len(values) != len(self.trial):
            raise ValueError(
                f"expected upstream gradients for {', '.join(self.trial)}; got {len(values)}"
            )
        return [
            contiguous(v if isinstance(v, Tensor) else torch.full(y.shape, v, dtype=y.dtype), _HOST)
            for v, y in zip(values, self.trial.values(), strict=True)
        ]

    def is_random(self) -> bool:
        return self._recording().saw_draw()

    def widened_with_same_draws(self) -> Kernels:
        draws = self._recording().draws

        def replaying(tensors: Sequence[Tensor]) -> dict[str, Tensor]:
            with self._widening(), Replaying(draws):
                return self.flat.call(tensors)

        return self._tried(self._kernels(replaying, is_wide=True))

    def remarks_on(self, failure: Result) -> list[str]:
        remarks = [
            f"{name} is detached from the graph; if that is meant, leave it out or give it an "
            "upstream gradient of 0"
            for name, output in self.trial.items()
            if not output.requires_grad
        ]
        if any(math.isnan(element.actual) for fault in failure.faults for element in fault.worst):
            remarks.append("torch.empty gives NaN in a check, so a NaN may be memory never written")
        return remarks

    def gradient_function(
        self, seed: int, upstream: Sequence[Tensor] | None = None, strided: bool = False
    ) -> Flat:
        """Of the outputs that have a graph, with upstream gradients that are given or drawn."""
        outputs = {name: y for name, y in self.trial.items() if y.requires_grad}
        if upstream is None:
            generator = torch.Generator().manual_seed(seed)
            upstream = [
                torch.randn((*y.shape, 2), dtype=y.dtype, generator=generator).to(y.device)[..., 0]
                for y in outputs.values()
            ]
            upstream = [(v if strided else v.contiguous()).requires_grad_() for v in upstream]
        elif len(upstream) != len(outputs):
            raise ValueError(
                f"expected upstream gradients for {', '.join(outputs)}; got {len(upstream)}"
            )
        return _flat.gradient_of(self.flat, dict(zip(outputs, upstream, strict=True)))

    def own_inputs(self) -> list[Tensor]:
        return self._kernels(self.flat.call).own_inputs()

    def _recording(self) -> Recording:
        inputs = self.own_inputs()
        recording = Recording(self.state)
        with recording:
            self.flat.call(inputs)
        return recording

    def _try(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        try:
            outputs = self.flat.call(inputs)
        except Exception as exception:
            raise FunctionRaised(self.name, exception) from None
        if not outputs:
            raise NoOutput(self.name)
        return outputs

    def _mark_captured(self, given: list[Tensor]) -> bool:
        """Whether any input is. `given` are the trial's inputs."""
        try:
            captured = find_captured(self.flat, given, self.trial.values(), self.own_inputs)
        except Exception as exception:
            raise FunctionRaised(self.name, exception) from None
        leaves = [
            replace(leaf, is_captured=is_captured)
            for leaf, is_captured in zip(self.flat.leaves, captured, strict=True)
        ]
        self.flat = replace(self.flat, leaves=leaves)
        return any(captured)

    def _widening(self) -> Widening:
        return Widening(
            any(leaf.differentiable and leaf.tensor.dtype in WIDER for leaf in self.flat.leaves)
        )

    def _is_built_in(self) -> bool:
        """Whether every output comes from PyTorch's own operators, whose casts Widening sees."""
        outputs = self.trial.values()
        return all(y.requires_grad for y in outputs) and all(
            hasattr(torch._C._functions, type(node).__name__) for node in nodes_of(outputs)
        )

    def _in_f64(self, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
        outputs = self.flat.call(tensors)
        for name, output in outputs.items():
            if output.dtype in (torch.float16, torch.bfloat16):
                raise TypeError(f"{name} stays {output.dtype}")
        return outputs

    def _kernels(self, call: Call, **kind: bool) -> TorchKernels:
        return TorchKernels(call, self.flat.leaves, self.outputs, self.state, self._device, **kind)

    def _tried(self, kernels: TorchKernels) -> TorchKernels:
        """Raises if the forward pass does. A backward pass is only a short cut."""
        outputs = kernels.outputs_at(None)
        try:
            kernels.backward(
                kernels.forward(None, None)[1],
                outputs,
                [leaf.differentiable for leaf in self.flat.leaves],
            )
        except Exception:
            kernels.has_backward = False
        return kernels
