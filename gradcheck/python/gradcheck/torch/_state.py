"""Starts every call of a function from one state, and leaves the caller's as it was."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor
from torch.nn import Module

from gradcheck import _seeding
from gradcheck.torch._flat import Flat


class State:
    def __init__(self, flat: Flat, seed: int) -> None:
        self.seed = _seeding.own_seed(seed)
        self.devices = {leaf.tensor.device for leaf in flat.leaves if not leaf.tensor.is_cpu}
        self._generators = [(generator, generator.get_state()) for generator in flat.generators]
        self._device_states = {
            device: torch.Generator(device).manual_seed(self.seed).get_state()
            for device in self.devices
        }
        self._thread = threading.get_ident()
        self._owner = flat.owner
        self._buffers: dict[tuple[Module, str], Tensor] = {}
        self._borrowed: dict[int, tuple[Tensor, Tensor, Tensor]] = {}

    def reset(self) -> None:
        self.restore()
        # No hook sees the call of a method.
        if isinstance(self._owner, Module):
            self.lend_buffers(self._owner, None)
        _seeding.reseed(self.seed)
        torch.default_generator.manual_seed(self.seed)
        for device, state in self._device_states.items():
            torch.get_device_module(device).set_rng_state(state, device)

    def random_state(self) -> object:
        """Differs once any generator has been drawn from."""
        states = [
            torch.get_rng_state(),
            *(generator.get_state() for generator, _ in self._generators),
        ]
        states += [torch.get_device_module(device).get_rng_state(device) for device in self.devices]
        return _seeding.snapshot(), [state.tolist() for state in states]

    def borrow(self, tensor: Tensor, values: Tensor) -> Tensor:
        """Gives the caller's own tensor other values, until the next reset."""
        own = tensor.data
        self._borrowed.setdefault(id(tensor), (tensor, own, own.clone()))
        if values.dtype == tensor.dtype:
            own.copy_(values)
        else:
            tensor.data = values
        return tensor

    def lend_buffers(self, module: Module, _: object) -> None:
        """A hook for any module that the function calls: it gets copies of its buffers."""
        if threading.get_ident() != self._thread:
            return
        for owner in module.modules():
            for name, buffer in owner._buffers.items():
                if buffer is not None and (owner, name) not in self._buffers:
                    self._buffers[owner, name] = buffer
                    owner._buffers[name] = buffer.clone()

    def restore(self) -> None:
        for generator, state in self._generators:
            generator.set_state(state)
        while self._buffers:
            (module, name), buffer = self._buffers.popitem()
            module._buffers[name] = buffer
        while self._borrowed:
            tensor, own, values = self._borrowed.popitem()[1]
            tensor.data = own.copy_(values)


@contextmanager
def held_state(flat: Flat, seed: int) -> Iterator[State]:
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(_seeding.preserved())
        state = State(flat, seed)
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        for device in state.devices:
            backend = torch.get_device_module(device)
            stack.callback(backend.set_rng_state, backend.get_rng_state(device), device)
        stack.callback(state.restore)
        stack.enter_context(
            torch.nn.modules.module.register_module_forward_pre_hook(state.lend_buffers)
        )
        yield state


@contextmanager
def empty_filled_with_nan() -> Iterator[None]:
    """PyTorch does that only in its deterministic mode. The public switch imports the compiler."""
    was_on = torch.are_deterministic_algorithms_enabled()
    warned = torch.is_deterministic_algorithms_warn_only_enabled()
    filled = torch._C._get_deterministic_fill_uninitialized_memory()
    torch._C._set_deterministic_algorithms(True, warn_only=warned or not was_on)
    torch._C._set_deterministic_fill_uninitialized_memory(True)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*deterministic")
            yield
    finally:
        torch._C._set_deterministic_algorithms(was_on, warn_only=warned)
        torch._C._set_deterministic_fill_uninitialized_memory(filled)
