"""A PyTorch function at its inputs."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils.dlpack import from_dlpack

from gradcheck import _core, _launches
from gradcheck._arithmetic import Arithmetic
from gradcheck._kernels import Arrays, Kernels, is_out_of_memory
from gradcheck._request import Input, Output
from gradcheck._result import Result
from gradcheck._subject import FunctionRaised, NoOutput, Subject
from gradcheck.torch import _choices, _flat, _holding, _operators, _overwriting
from gradcheck.torch._captures import Reads, find_captured
from gradcheck.torch._choices import Choice, Choosing
from gradcheck.torch._draws import Replaying
from gradcheck.torch._flat import Call, Flat
from gradcheck.torch._kernels import TorchKernels, contiguous
from gradcheck.torch._overwriting import Writes
from gradcheck.torch._perturbing import nodes_of
from gradcheck.torch._state import State
from gradcheck.torch._survey import survey
from gradcheck.torch._widening import WIDER, Widening

_HOST = torch.device("cpu")


def _choices_of(kernels: TorchKernels, inputs: Arrays | None) -> list[Choice]:
    choosing, before = Choosing(), kernels.mode_at
    kernels.mode_at = lambda _: choosing
    try:
        kernels.outputs_at(inputs)
    finally:
        kernels.mode_at = before
    return choosing.own


def outputs_only(flat: Flat, kept: Collection[str]) -> Flat:
    return replace(flat, call=lambda xs: {n: y for n, y in flat.call(xs).items() if n in kept})


class TorchSubject(Subject):
    has_strides = True
    trial: dict[str, Tensor]
    _has_surrogate = False
    """The function in f64 then gives only the values, whose casts to 8 bits are meant."""
    _has_removed_float8_cast = False

    def __init__(self, flat: Flat, state: State, skips_detached: bool = False) -> None:
        """With `skips_detached`, outputs with no graph are left out, unless all are."""
        self.flat, self.state = flat, state
        self.name, self.is_derivative = flat.name, flat.is_derivative
        self.inputs = [
            Input(
                leaf.name,
                leaf.position,
                contiguous(leaf.tensor, _HOST),
                leaf.differentiable,
                is_reached=leaf.is_reached,
            )
            for leaf in flat.leaves
        ]
        place = next((leaf.tensor.device for leaf in flat.leaves if leaf.differentiable), _HOST)
        self.is_on_gpu = not all(leaf.tensor.is_cpu for leaf in flat.leaves)
        self._device = place if place.type == "cuda" and _core.has_device(str(place)) else _HOST
        self.device = str(self._device)

        self.outputs = []
        try:
            self._try_first()
            if self._mark_captured():
                self._try()
            self.shares_graph = self._reaches_callers_nodes()
        except Exception as exception:
            raise FunctionRaised(self.name, exception) from None
        if not self.trial:
            raise NoOutput(self.name)
        self.backward_sources = _operators.backward_sources(nodes_of(self.trial.values()))
        if skips_detached and (
            kept := {name: y for name, y in self.trial.items() if y.requires_grad}
        ):
            self.trial, self.flat = kept, outputs_only(self.flat, kept)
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
        kernels.has_own_kernels = not self._is_built_in
        self._drop_graph()
        return kernels

    def widened(self) -> Kernels:
        ways: list[Callable[[], Widening]] = [self._widening]
        if _launches.is_interpreted():
            # Libraries look a dtype up in tables that lack f64. Only the interpreter sees through.
            ways.append(partial(self._widening, shown=self._narrowest_dtype()))
        found: list[Kernels] = []
        for way in ways:
            try:
                kernels, mode = self._under(way)
            except Exception as exception:
                if is_out_of_memory(exception):
                    raise
                continue
            found.append(self._as_truth(kernels, way, mode))
            if found[-1].has_backward:
                return found[-1]
        # A kernel inside may need the narrow tensor that it is given.
        return found[0] if found else self._tried(self._in_f64(self._staying_wide))

    def in_f32(self) -> Kernels:
        kernels = self._in_f64(self._staying_wide)
        kernels.wide_dtype = torch.float32
        self._follow_choices(kernels)
        return self._tried(kernels)

    def reference(self, function: Callable[..., Any]) -> Kernels:
        return self._as_given_truth(self._bound_in_f64(function), "reference")

    def surrogate(self, function: Callable[..., Any]) -> Kernels:
        call, self._has_surrogate = self._bound_in_f64(function), True
        kernels = self._as_given_truth(call, "surrogate")
        narrow = self._kernels(self.flat.bind(function))
        # It then rounds as the function does, and the levels that it picks are the function's.
        is_the_function = (
            self._has_narrow_inputs()
            and self._is_built_in
            and self._give_same_gradients(narrow, self._kernels(self.flat.call))
        )
        _holding.hold(kernels, partial(self._in_f64, call), narrow if is_the_function else None)
        return kernels

    def is_read_by(self, reference: Callable[..., Any], tensors: Sequence[Tensor]) -> bool:
        """Whether a reference reads each of these tensors of the caller's."""
        call, reads = self.flat.bind(reference), Reads(self.state)
        kernels = self._in_f64(lambda inputs: reads.watch(call, inputs))
        kernels.is_reference = True
        try:
            kernels.outputs_at(None)
        except Exception:
            return False
        return all(map(reads.saw, tensors))

    def upstream(self, given: Any) -> Arrays:
        values = [value for value in pytree.tree_leaves(given) if value is not None]
        if len(values) != len(self.trial):
            raise ValueError(
                f"expected upstream gradients for {', '.join(self.trial)}; got {len(values)}"
            )
        return [
            contiguous(v if isinstance(v, Tensor) else y.new_full(y.shape, v), _HOST)
            for v, y in zip(values, self.trial.values(), strict=True)
        ]

    def is_random(self) -> bool:
        return self._survey.draws.is_random

    def arithmetic(self) -> Arithmetic | None:
        return self._survey.arithmetic

    def random_truths(self, widened: Kernels) -> Iterator[Kernels]:
        recording, is_compiled = self._survey.draws, self.state.compiler.is_used

        def replaying(tensors: Sequence[Tensor]) -> dict[str, Tensor]:
            with self._widening(), Replaying(self.state, recording.draws) as replay:
                outputs = self.flat.call(tensors)
            replay.require_all_used()
            return outputs

        replayed, compiled = self._in_f64(replaying), self._in_f64(self._staying_wide)
        replayed.has_same_draws = recording.is_complete and not is_compiled
        # Inductor has a generator of its own, which draws the same in any dtype.
        compiled.is_eager = False
        for kernels in [replayed, *[compiled] * is_compiled]:
            with suppress(Exception):
                yield self._tried(kernels)
        yield widened

    def why_not_as_shipped(self) -> str | None:
        if not self.state.compiler.has_fallen_back:
            return None
        return (
            "a compiled function ran eagerly, as it does past its recompile limit or after a run "
            "under a dispatch mode; call torch.compiler.reset()"
        )

    def remarks_on(self, failure: Result) -> list[str]:
        remarks = [
            f"{name} is detached from the graph; if that is meant, leave it out or give it an "
            "upstream gradient of 0"
            for name, output in self.trial.items()
            if not output.requires_grad
        ]
        if self._has_removed_float8_cast:
            remarks.append(
                "the truth is the function in f64 without its casts to 8 bits; declare the "
                "arithmetic fp8, and give a reference if it clips, or else give a surrogate"
            )
        if any(math.isnan(element.actual) for fault in failure.faults for element in fault.worst):
            remarks.append(
                "torch.empty gives NaN in a further run, so a NaN may be memory never written"
            )
        return remarks

    def gradient_function(
        self, seed: int, upstream: Sequence[Tensor] | None = None, strided: bool = False
    ) -> Flat:
        """Of the outputs that have a graph, with upstream gradients that are given or drawn."""
        outputs = {name: y for name, y in self.trial.items() if y.requires_grad}
        if upstream is None:
            upstream = [
                v[..., 0] for v in _flat.normal_like(outputs.values(), seed, last_axis=(2,))
            ]
            upstream = [(v if strided else v.contiguous()).requires_grad_() for v in upstream]
        elif len(upstream) != len(outputs):
            raise ValueError(
                f"expected upstream gradients for {', '.join(outputs)}; got {len(upstream)}"
            )
        return _flat.gradient_of(self.flat, dict(zip(outputs, upstream, strict=True)))

    def own_inputs(self) -> list[Tensor]:
        """Copies of the caller's, for one call from the usual state."""
        leaves = self.flat.leaves
        return TorchKernels(self.flat.call, leaves, [], self.state, self._device).own_inputs()

    def call(self) -> list[Tensor]:
        """The outputs of one more call."""
        return list(self.flat.call(self.own_inputs()).values())

    def writes(self) -> Writes:
        return _overwriting.observe(self.flat, self.state, self.own_inputs())

    def _bound_in_f64(self, function: Callable[..., Any]) -> Call:
        call = self.flat.bind(function)

        def widening(tensors: Sequence[Tensor]) -> dict[str, Tensor]:
            with Widening(False):
                return call(tensors)

        # A module's buffers have to be widened too.
        has_buffers = isinstance(function, torch.nn.Module) and any(
            True for _ in function.buffers()
        )
        return widening if has_buffers else call

    def _give_same_gradients(self, *both: TorchKernels) -> bool:
        wanted = [leaf.differentiable for leaf in self.flat.leaves]
        try:
            upstream = _flat.normal_like(self.trial.values(), 0)
            found = [each.backward(each.forward(None, None)[1], upstream, wanted) for each in both]
        except Exception:
            return False
        return all(a is b or _flat.are_equal(a, b) for a, b in zip(*found, strict=True))

    def _as_given_truth(self, call: Call, role: str) -> TorchKernels:
        kernels = self._in_f64(call)
        kernels.is_reference = True
        try:
            return self._tried(kernels)
        except Exception as exception:
            raise FunctionRaised(f"the {role} of {self.name}", exception) from None

    def _try_first(self) -> None:
        """Autograd raises for an op that works in place on an input, until it gets a copy."""
        try:
            self._survey = survey(self.flat, self.state, self.own_inputs)
            self._try()
        except RuntimeError as refusal:
            if "leaf Variable" not in str(refusal) or not (writes := self.writes()).admitted:
                raise
            self.flat = writes.allowed_in(self.flat)
            self._try_first()

    def _try(self) -> None:
        self.trial_inputs = self.own_inputs()
        self.trial = self.flat.call(self.trial_inputs)

    def _mark_captured(self) -> bool:
        """Whether any input is that was not known to be."""
        before = [leaf.is_captured for leaf in self.flat.leaves]
        captured = find_captured(
            self.flat, self.state, self.trial_inputs, self.trial.values(), self.own_inputs
        )
        leaves = [
            replace(leaf, is_captured=is_captured)
            for leaf, is_captured in zip(self.flat.leaves, captured, strict=True)
        ]
        self.flat = replace(self.flat, leaves=leaves)
        return captured != before

    def _reaches_callers_nodes(self) -> bool:
        """Two calls share just those. Only a tensor of the caller's own can lie behind them."""
        if not any(leaf.is_captured for leaf in self.flat.leaves):
            return False
        shared = set(nodes_of(self.trial.values())) & set(nodes_of(self.call()))
        return not all(hasattr(node, "variable") for node in shared)

    def _follow_choices(self, wide: TorchKernels) -> None:
        """Only if they differ: where a choice is held, no other side of a tie is valid."""
        made = self._survey.choices
        if not made or self.is_random() or self.state.compiler.is_used:
            return
        if not _choices.differ(made, _choices_of(wide, None)):
            return
        narrow = self._kernels(self.flat.call)

        def following(inputs: Arrays | None) -> Choosing:
            is_at_callers = inputs is None or all(
                _choices.is_nearby(from_dlpack(array), leaf.tensor)
                for array, leaf in zip(inputs, self.flat.leaves, strict=True)
            )
            return Choosing(made if is_at_callers else _choices_of(narrow, inputs))

        wide.mode_at = following

    def _widening(self, shown: torch.dtype | None = None) -> Widening:
        mode = Widening(self._has_narrow_inputs(), shown)
        mode.keeps_float8_casts = self._has_surrogate
        return mode

    def _under(self, way: Callable[[], Widening]) -> tuple[TorchKernels, Widening]:
        """The function in f64, and the mode of its first call."""
        modes: list[Widening] = []

        def widening(tensors: Sequence[Tensor]) -> dict[str, Tensor]:
            modes[:] = [way()]
            with modes[0]:
                return self.flat.call(tensors)

        kernels = self._in_f64(widening)
        kernels.outputs_at(None)
        return kernels, modes.pop()

    def _as_truth(
        self, kernels: TorchKernels, way: Callable[[], Widening], mode: Widening
    ) -> TorchKernels:
        if not mode.was_needed:
            kernels = self._in_f64(self.flat.call)
        if _launches.is_interpreted():
            kernels.backward_mode = way
        self._has_removed_float8_cast = mode.has_removed_float8_cast
        kernels.removed_cast = mode.removed_cast()
        kernels.is_f64_inside = self._is_built_in
        if kernels.removed_cast is None and not self._has_narrow_inputs():
            return kernels  # It is the function itself.
        self._follow_choices(kernels)
        return self._tried(kernels)

    def _narrowest_dtype(self) -> torch.dtype:
        dtypes = [leaf.tensor.dtype for leaf in self.flat.leaves if leaf.differentiable]
        return min(dtypes, key=lambda dtype: dtype.itemsize)

    def _has_narrow_inputs(self) -> bool:
        return any(
            leaf.differentiable and leaf.tensor.dtype in (*WIDER, *_flat.FLOAT8)
            for leaf in self.flat.leaves
        )

    def _drop_graph(self) -> None:
        """It holds tensors as large as the inputs, and has told all that it can."""
        self.trial_inputs = []
        self.trial = {n: y.detach().requires_grad_(y.requires_grad) for n, y in self.trial.items()}

    @cached_property
    def _is_built_in(self) -> bool:
        """Whether every output comes from PyTorch's own operators, whose casts Widening sees."""
        outputs = self.trial.values()
        return all(y.requires_grad for y in outputs) and all(
            hasattr(torch._C._functions, type(node).__name__) for node in nodes_of(outputs)
        )

    def _staying_wide(self, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
        outputs = self.flat.call(tensors)
        for name, output in outputs.items():
            if output.dtype in (torch.float16, torch.bfloat16, *_flat.FLOAT8):
                raise TypeError(f"{name} stays {output.dtype}")
        return outputs

    def _kernels(self, call: Call) -> TorchKernels:
        kernels = TorchKernels(call, self.flat.leaves, self.outputs, self.state, self._device)
        kernels.may_assert = self._survey.may_assert
        kernels.shares_graph = self.shares_graph
        return kernels

    def _in_f64(self, call: Call) -> TorchKernels:
        kernels = self._kernels(call)
        kernels.is_wide = kernels.is_eager = True
        return kernels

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
