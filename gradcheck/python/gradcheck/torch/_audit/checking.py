"""Checks each recorded call by itself."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor

from gradcheck import _audit, _result, _saved_failures
from gradcheck._audit import OpResult, Settings
from gradcheck._options import Options
from gradcheck._result import Result
from gradcheck.torch import _check, _overwriting
from gradcheck.torch._audit.call import Call
from gradcheck.torch._audit.isolation import Refused, without_collectives
from gradcheck.torch._audit.recorder import Group, Recorder
from gradcheck.torch._audit.replaying import Replay
from gradcheck.torch._audit.target import Target
from gradcheck.torch._flat import Flat
from gradcheck.torch._overwriting import UPSTREAM, Writes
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
        replay = Replay(target, call)
        stack.callback(replay.effects.restore_generators)
        stack.callback(replay.effects.undo)
        return _check_replay(replay, call, options)


def _check_replay(replay: Replay, call: Call, options: Options) -> Result:
    outputs, writes = replay.rehearse(options)
    # An op may ignore the gradient of an output that is only for show, as a logsumexp is.
    kept = {name: y for name, y in outputs.items() if name in call.used} or outputs
    flat = outputs_only(replay.flat, kept) if kept else replay.flat
    readers = {name: _reader_of(name, flat, call, writes) for name in writes.silent}
    harmless = [name for name, reader in readers.items() if reader is None]
    flat = _overwriting.declared(writes.allowed_in(flat), harmless)
    upstream = _upstream_of(call, kept)

    def check(options: Options) -> Result:
        at_recorded = replace(options, upstream=upstream, has_passed=True)
        return _audit.at_both_upstreams(
            _check.check_flat(flat, replay.fn, options),
            partial(_check.check_flat, flat, replay.fn, at_recorded) if upstream else None,
        )

    result, remarks = check(options), []
    if not result.passed and (domains := _constraints_of(flat)):
        result = check(replace(options, domains=domains))
        kinds = ", ".join(f"{name} ({kind})" for name, kind in domains.items())
        remarks.append(f"it was judged only along the changes that keep the form of {kinds}")
    remarks += [f"it overwrites {n}, which {by} reads later" for n, by in readers.items() if by]
    if harmless:
        remarks.append(f"it overwrites {', '.join(harmless)}, which nothing else was seen to read")
    if unused := [name for name in outputs if name not in kept]:
        remarks.append(f"the step sent no gradient to {', '.join(unused)}, so that was left out")
    return reduce(_result.with_remark, remarks, _result.without_remarks(result, _check.DECLARE))


def _reader_of(name: str, flat: Flat, call: Call, writes: Writes) -> str | None:
    """What the step misleads, if the op overwrites that tensor."""
    key = next((leaf.position for leaf in flat.leaves if leaf.name == name), UPSTREAM)
    early = call.early_readers if name in writes.in_forward else {}
    readers: dict[Any, str] = {**early, **call.readers}
    return readers.get(key)


def _upstream_of(call: Call, outputs: dict[str, Tensor]) -> list[Tensor] | None:
    """None if the step's would tell nothing, as when a loss scale has overflowed."""
    found = [call.upstream.get(name, torch.zeros_like(y)) for name, y in outputs.items()]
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
