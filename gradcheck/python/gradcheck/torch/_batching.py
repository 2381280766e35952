"""The drop-ins' batched checks: a batch must give what a loop over it gives."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import torch
from torch import Tensor, _vmap_internals
from torch.autograd import forward_ad

from gradcheck.torch import _flat
from gradcheck.torch._conventions import Demands, are_close
from gradcheck.torch._subject import TorchSubject

_Function = Callable[..., tuple[Tensor, ...]]
# The inputs of a batch lie near the caller's, so that they stay in the function's domain.
_SCALES = (1, 15 / 16, 14 / 16)


def find_breach(subject: TorchSubject, demands: Demands) -> str | None:
    """The first, in words."""
    if not (demands.check_batched_grad or demands.check_batched_forward_grad):
        return None
    with subject.state.compiler.bypassed():
        return next(_breaches(subject, demands), None)


def _breaches(subject: TorchSubject, demands: Demands) -> Iterator[str]:
    moving = [i for i, leaf in enumerate(subject.flat.leaves) if leaf.differentiable]
    inputs = subject.own_inputs()
    outputs = list(subject.flat.call(inputs).values())

    def call_with(chosen: Sequence[int], *tensors: Tensor) -> tuple[Tensor, ...]:
        given = dict(zip(chosen, tensors, strict=True))
        subject.state.reset()
        return tuple(subject.flat.call([given.get(i, x) for i, x in enumerate(inputs)]).values())

    def pull_back(*upstream: Tensor) -> tuple[Tensor, ...]:
        found = _flat.gradients(outputs, upstream, [inputs[i] for i in moving])
        return tuple(g for g in found if g is not None)

    def push_forward(*tangents: Tensor) -> tuple[Tensor, ...]:
        with forward_ad.dual_level():
            duals = map(forward_ad.make_dual, [inputs[i].detach() for i in moving], tangents)
            found = [forward_ad.unpack_dual(y).tangent for y in call_with(moving, *duals)]
            return tuple(t for t in found if t is not None)

    if demands.check_batched_grad:
        yield from _of_directions("check_batched_grad", pull_back, outputs)
    if demands.check_batched_forward_grad:
        likes = [inputs[i] for i in moving]
        yield from _of_directions("check_batched_forward_grad", push_forward, likes)
    if subject.is_derivative:  # Autograd cannot be called under torch.vmap.
        return
    for chosen in [moving, *([i] for i in moving if len(moving) > 1)]:
        for axis in (0, -1):
            if _has_wrong_rule(partial(call_with, chosen), [inputs[i] for i in chosen], axis):
                names = ", ".join(subject.flat.leaves[i].name for i in chosen)
                yield f"torch.vmap over axis {axis} of {names} differs from a loop over that axis"


def _of_directions(flag: str, linear: _Function, likes: Sequence[Tensor]) -> Iterator[str]:
    """PyTorch's check uses the older vmap, which ignores the rules that torch.vmap follows."""
    drawn = _flat.normal_like(likes, 0, last_axis=(len(_SCALES),))
    batches = [x.movedim(-1, 0).contiguous() for x in drawn]
    expected = _looped(linear, batches, 0)
    if not expected:
        return
    try:
        found = [_vmap_internals._vmap(linear)(*batches)]
    except Exception as exception:
        yield f"{flag}: a batch raised {exception!r}"
        return
    with suppress(Exception):
        found.append(torch.vmap(linear)(*batches))
    if not all(_agree(each, expected) for each in found):
        yield f"{flag}: a batch gives other derivatives than a loop over it"


def _has_wrong_rule(function: _Function, inputs: Sequence[Tensor], axis: int) -> bool:
    """In values or gradients. A function that torch.vmap refuses misleads nobody."""
    for scales in (_SCALES, (1,) * len(_SCALES)):
        batches = [
            torch.stack([x.detach() * k for k in scales], axis).requires_grad_() for x in inputs
        ]
        with suppress(Exception):
            expected = _looped(function, batches, axis)
            if not all(y.isfinite().all() for y in expected):
                continue
            actual = torch.vmap(function, in_dims=axis)(*batches)
            if not _agree(actual, expected):
                return True
            upstream = _flat.normal_like(expected, 0)
            gradients = [_flat.gradients(each, upstream, batches) for each in (actual, expected)]
            return not _agree(*gradients)
    return False


def _looped(function: _Function, batches: Sequence[Tensor], axis: int) -> list[Tensor]:
    results = [function(*each) for each in zip(*(x.unbind(axis) for x in batches), strict=True)]
    return [torch.stack(each) for each in zip(*results, strict=True)]


def _agree(actual: Sequence[Tensor | None], expected: Sequence[Tensor | None]) -> bool:
    """None stands for zeros."""

    def agree(a: Tensor | None, b: Tensor | None) -> bool:
        if a is None or b is None:
            return not any(each is not None and each.any() for each in (a, b))
        return a.shape == b.shape and are_close(a.detach(), b.detach())

    return all(map(agree, actual, expected))
