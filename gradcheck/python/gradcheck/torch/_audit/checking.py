"""Checks each recorded call by itself."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gradcheck import _audit, _names, _result, _saved_failures
from gradcheck._audit import OpResult, Settings
from gradcheck._options import Options
from gradcheck._result import Result
from gradcheck.torch import _check, _flat, _overwriting
from gradcheck.torch._audit.buffers import Buffers
from gradcheck.torch._audit.call import Call
from gradcheck.torch._audit.isolation import Refused, SideEffects, without_collectives
from gradcheck.torch._audit.recorder import Group, Recorder
from gradcheck.torch._audit.target import Target
from gradcheck.torch._flat import Flat
from gradcheck.torch._overwriting import UPSTREAM, Writes
from gradcheck.torch._state import held_state
from gradcheck.torch._strides import strided_copy
from gradcheck.torch._subject import outputs_only


def jobs_of(recorder: Recorder) -> list[Callable[[], OpResult]]:
    return [partial(check_group, each, recorder.settings) for each in recorder.groups]


def check_group(group: Group, settings: Settings) -> OpResult:
    if settings.skips(group.site.op):
        return _audit.not_checked(group.site, "it is left out by name", "skipped")
    if not (group.target and group.call):
        return _audit.not_checked(group.site, group.why_not or "")
    try:
        result = OpResult.of(group.site, check_call(group.target, group.call, settings.options))
    except (Refused, NotImplementedError, ValueError) as refusal:
        return _audit.not_checked(group.site, str(refusal))
    if group.other_numbers:
        remark = f"it stands for {group.other_numbers} calls with other numbers as arguments"
        result = _result.with_remark(result, remark)
    if result.verdict != "fail" or settings.out is None:
        return result
    serialised = partial(group.call.serialised, settings.options)
    address = group.target.address
    return _saved_failures.with_test_file(result, settings.out, "torch", ".pt", address, serialised)


def check_call(target: Target, call: Call, options: Options) -> Result:
    with ExitStack() as stack:
        stack.enter_context(without_collectives())
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", message="The .grad attribute of a Tensor that is not")
        # The call has its own record of autocast.
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        replay = _Replay(target, call)
        stack.callback(replay.effects.restore_generators)
        stack.callback(replay.effects.undo)
        return replay.check(options)


class _Replay:
    def __init__(self, target: Target, call: Call) -> None:
        self._target, self._call = target, call
        self._names = [*target.names(len(call.values) - len(call.keywords)), *call.keywords]
        self._buffers = {i: Buffers(attributes) for i, attributes in call.attributes.items()}
        self._collecting = set(self._buffers)
        self.effects = SideEffects()
        self._fn = _names.renamed(self._run, target.name, self._names)
        self._flat = _flat.of_call(self._fn, tuple(call.placed_values()), only_marked=True)

    def check(self, options: Options) -> Result:
        outputs, writes = self._rehearse(options)
        # An op may ignore the gradient of an output that is only for show, as a logsumexp is.
        kept = [name for name in self._call.used if name in outputs] or list(outputs)
        flat = outputs_only(self._flat, kept) if kept else self._flat
        generators = [generator for generator, _ in self.effects.generators.values()]
        misled = {name: reader for name in writes.silent if (reader := self._reader(name, writes))}
        harmless = [name for name in writes.silent if name not in misled]
        flat = replace(flat, generators=[*flat.generators, *generators])
        flat = _overwriting.declared(writes.allowed_in(flat), harmless)

        upstream = self._upstream({name: y for name, y in outputs.items() if name in kept})

        def check(options: Options) -> Result:
            at_recorded = replace(options, upstream=upstream, has_passed=True)
            return _audit.at_both_upstreams(
                _check.check_flat(flat, self._fn, options),
                partial(_check.check_flat, flat, self._fn, at_recorded) if upstream else None,
            )

        result = check(options)
        if not result.passed and (domains := _constraints_of(flat)):
            kinds = ", ".join(f"{name} ({kind})" for name, kind in domains.items())
            remark = f"it was judged only along the changes that keep the form of {kinds}"
            result = _result.with_remark(check(replace(options, domains=domains)), remark)
        remarks = [
            f"it overwrites {name}, which {reader} reads later" for name, reader in misled.items()
        ]
        if harmless:
            remarks.append(
                f"it overwrites {', '.join(harmless)}, which nothing else was seen to read"
            )
        if unused := [name for name in outputs if name not in kept]:
            remarks.append(
                f"the step sent no gradient to {', '.join(unused)}, so that was left out"
            )
        if misled:
            result = _result.without_remarks(result, _check.DECLARE)
        for remark in remarks:
            result = _result.with_remark(result, remark)
        return result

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

    def _rehearse(self, options: Options) -> tuple[dict[str, Tensor], Writes]:
        """Finds the side effects. Gives the outputs that have a graph, and what is overwritten."""
        flat, outputs = self._flat, dict[str, Tensor]()

        def inputs() -> list[Tensor]:
            copies = [strided_copy(x.tensor.detach(), x.tensor.device) for x in flat.leaves]
            pairs = zip(copies, flat.leaves, strict=True)
            return [x.requires_grad_(leaf.differentiable) for x, leaf in pairs]

        def noting(tensors: Sequence[Tensor]) -> dict[str, Tensor]:
            found = flat.call(tensors)
            outputs.update({name: y.detach() for name, y in found.items() if y.requires_grad})
            return found

        with held_state(flat, options) as state:
            state.reset()
            if not self._target.is_region:
                with self.effects.watching(), suppress(Exception):
                    _overwriting.observe(flat, state, inputs())
                self.effects.restore_generators()
            self._collecting = {i for i, each in self._buffers.items() if each.was_written}
            return outputs, _overwriting.observe(replace(flat, call=noting), state, inputs())

    def _reader(self, name: str, writes: Writes) -> str | None:
        positions: Iterable[int | str | None] = (
            [UPSTREAM]
            if name == UPSTREAM
            else (x.position for x in self._flat.leaves if x.name == name)
        )
        early = self._call.early_readers if name in writes.in_forward else {}
        readers: dict[Any, str] = {**early, **self._call.readers}
        return next((readers[each] for each in positions if each in readers), None)

    def _upstream(self, outputs: dict[str, Tensor]) -> list[Tensor] | None:
        """None if the step's would tell nothing, as when a loss scale has overflowed."""
        recorded = self._call.upstream
        found = [recorded.get(name, torch.zeros_like(y)) for name, y in outputs.items()]
        is_usable = any(v.any() for v in found) and all(v.isfinite().all() for v in found)
        return found if is_usable else None


def _constraints_of(flat: Flat) -> dict[str, str]:
    """An op may count on one that its inputs keep, and nobody can declare it in an audit."""
    found = {}
    for leaf in flat.leaves:
        x = leaf.tensor.detach()
        if not (leaf.differentiable and x.is_floating_point() and x.dim() and x.shape[-1] > 1):
            continue
        rounding = 4 * torch.finfo(x.dtype).eps
        # Ones, zeros or the identity would be so by chance.
        if x.unique().numel() <= 2:
            continue
        if x.shape[-2:] == x.shape[-1:] * 2 and (x - x.mT).abs().max() <= rounding * x.abs().max():
            found[leaf.name] = "symmetric"
        elif x.min() >= 0 and (x.double().sum(-1) - 1).abs().max() <= rounding:
            found[leaf.name] = "simplex"
    return found
