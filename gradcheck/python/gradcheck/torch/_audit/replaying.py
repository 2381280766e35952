"""Makes a kept call again, and first rehearses it to learn what the op does besides its outputs."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gradcheck import _names
from gradcheck._options import Options
from gradcheck.torch import _flat, _overwriting
from gradcheck.torch._audit.buffers import Buffers
from gradcheck.torch._audit.call import Call, copy_of
from gradcheck.torch._audit.isolation import Refused, SideEffects
from gradcheck.torch._audit.target import Target
from gradcheck.torch._flat import Leaf
from gradcheck.torch._overwriting import Writes
from gradcheck.torch._state import State, held_state


class Replay:
    """Undo `effects` when done with it."""

    def __init__(self, target: Target, call: Call) -> None:
        self._target, self._call = target, call
        self._buffers = {i: Buffers(attributes) for i, attributes in call.attributes.items()}
        self._collecting = set(self._buffers)
        self.effects = SideEffects()
        names = [*target.names(len(call.values) - len(call.keywords)), *call.keywords]
        self.fn = _names.renamed(self._run, target.name, names)
        self.flat = _flat.of_call(self.fn, tuple(call.placed_values()), only_marked=True)

    def rehearse(self, options: Options) -> tuple[dict[str, Tensor], Writes]:
        """Settles `flat`. Gives the outputs that have a graph, and what is overwritten."""
        runs: list[dict[str, Tensor]] = []

        def noting(tensors: Sequence[Tensor]) -> dict[str, Tensor]:
            outputs = self.flat.call(tensors)
            runs.append(
                {name: y.detach().clone() for name, y in outputs.items() if y.requires_grad}
            )
            return outputs

        with held_state(self.flat, options) as state:
            if not self._target.is_region:
                inputs = self._fresh_inputs(state)
                self.effects.own(inputs)
                with self.effects.watching(), suppress(Exception):
                    _overwriting.observe(self.flat, state, inputs)
            self._collecting = {i for i, each in self._buffers.items() if each.was_written}
            writes = _overwriting.observe(
                replace(self.flat, call=noting), state, self._fresh_inputs(state)
            )
            with suppress(Exception), state.compiler.bypassed():
                noting([x.clone() for x in self._fresh_inputs(state)])
        if len(runs) == 2 and not all(map(_are_alike, runs[0].values(), runs[1].values())):
            raise Refused(
                "its outputs differ from call to call, by a state that cannot be put back"
            )
        generators = [generator for generator, _ in self.effects.generators.values()]
        leaves = list(map(self._as_read, self.flat.leaves))
        self.flat = replace(
            self.flat, leaves=leaves, generators=[*self.flat.generators, *generators]
        )
        return runs[0] if runs else {}, writes

    def _run(self, *values: Any) -> Any:
        self.effects.undo()
        # An argument that names the tensors' dtype follows them to a wider one.
        pairs = zip(self._call.values, values, strict=True)
        wider = {old.dtype: new.dtype for old, new in pairs if isinstance(old, Tensor)}
        given = [wider.get(x, x) if isinstance(x, torch.dtype) else x for x in values]
        for i, buffers in self._buffers.items():
            given[i] = buffers.attached_to(given[i], i in self._collecting)
        count = len(given) - len(self._call.keywords)
        with ExitStack() as stack:
            for kind, dtype in self._call.autocast.items():
                stack.enter_context(torch.autocast(kind, dtype))
            keywords = dict(zip(self._call.keywords, given[count:], strict=True))
            return self._target.fn(*given[:count], **keywords)

    def _fresh_inputs(self, state: State) -> list[Tensor]:
        state.reset()
        self.effects.restore_generators()
        leaves = self.flat.leaves
        return [copy_of(x.tensor, x.tensor.device).requires_grad_(x.differentiable) for x in leaves]

    def _as_read(self, leaf: Leaf) -> Leaf:
        """An op may be handed a parameter only for autograd's sake, and read it from its module."""
        own = self._call.parameters.get(leaf.position)
        if own is None or not self.effects.has_read(own):
            return leaf
        self._buffers = {i: each for i, each in self._buffers.items() if i != leaf.position}
        return replace(leaf, tensor=own, is_captured=True)


def _are_alike(a: Tensor, b: Tensor) -> bool:
    """Far more may differ than the order of an atomic sum makes."""
    if a.shape != b.shape:
        return False
    a, b = (_flat.widened(x).nan_to_num(0, 0, 0) for x in (a, b))
    return bool((a - b).norm() <= a.norm() / 16)
