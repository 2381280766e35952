"""One eager call of a function under watch, which shows how it has to be checked."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import torch
from torch import Tensor

from gradcheck._arithmetic import Arithmetic, coarsest
from gradcheck.torch import _arithmetic, _asserts, _flat
from gradcheck.torch._asserts import Guarding, WouldAssert
from gradcheck.torch._choices import Choice, Choosing
from gradcheck.torch._draws import Recording
from gradcheck.torch._flat import Flat
from gradcheck.torch._state import State


@dataclass(frozen=True)
class Survey:
    draws: Recording
    choices: list[Choice]
    arithmetic: Arithmetic | None
    may_assert: bool
    """It runs a CUDA kernel that asserts on values out of range."""


def survey(flat: Flat, state: State, own_inputs: Callable[[], list[Tensor]]) -> Survey:
    """Raises only WouldAssert. Whatever else goes wrong is for a plain call to show."""
    inputs = own_inputs()
    devices = [torch.device("cpu"), *state.devices]
    found: set[Arithmetic] = set()
    draws, choosing, guard = Recording(state), Choosing(), Guarding()
    with ExitStack() as watch:
        watch.enter_context(state.compiler.bypassed())
        if has_products := _arithmetic.may_be_reduced(devices):
            watch.enter_context(_arithmetic.Products(found))
            watch.enter_context(_arithmetic.triton_dots(found))
        if any(device.type in _asserts.ASSERTING_DEVICES for device in devices):
            watch.enter_context(guard)
        try:
            with _arithmetic.Autocasts(found), choosing, draws:
                outputs = list(flat.call(inputs).values())
        except WouldAssert:
            raise
        except Exception:
            outputs = []
        if has_products:
            with suppress(Exception):
                wanted = [x for x in inputs if x.requires_grad]
                upstream = [torch.ones_like(y) for y in outputs]
                _flat.gradients(outputs, upstream, wanted)
    if state.compiler.attach_if_just_imported():
        return survey(flat, state, own_inputs)
    state.settle_modules()
    return Survey(draws, choosing.own, coarsest(sorted(found)), guard.was_needed)
