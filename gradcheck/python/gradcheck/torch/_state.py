"""Starts every call of a function from one state, and leaves the caller's as it was."""

import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from gradcheck import _autotuning, _launches, _progress, _seeding
from gradcheck._options import Options
from gradcheck.torch._compiler import Compiler
from gradcheck.torch._flat import Flat, Slot


class RandomState(NamedTuple):
    of_python: object
    of_torch: list[bytes]


class State:
    def __init__(self, flat: Flat, seed: int, stack: ExitStack) -> None:
        """`stack` ends with the check, and puts everything back."""
        self.seed = _seeding.own_seed(seed)
        self.stack = stack
        self.compiler = Compiler(stack)
        self.launches = stack.enter_context(_launches.watched())
        self.tuning = stack.enter_context(_autotuning.tuned())
        self.devices: set[torch.device] = set()
        self.modules: dict[Module, None] = dict.fromkeys(flat.modules)
        """Those that the function is known to use, the outermost first."""
        self._is_settled = False
        self._met: set[Module] = set()
        self._thread = threading.get_ident()
        self._given = [(generator, generator.get_state()) for generator in flat.generators]
        self._seeded: list[torch.Generator] = []
        self._lent: dict[tuple[int, str], tuple[Any, Tensor]] = {}
        self._borrowed: dict[int, tuple[Tensor, Tensor, Tensor]] = {}
        self._hold_generator(torch.default_generator)
        self.hold_devices(leaf.tensor.device for leaf in flat.leaves)
        if torch.cuda.is_initialized():
            self.hold_devices([torch.device("cuda", torch.cuda.current_device())])
        stack.callback(self.restore)
        self._hook = stack.enter_context(
            torch.nn.modules.module.register_module_forward_pre_hook(self._meet)
        )

    def hold_devices(self, devices: Iterable[torch.device]) -> None:
        for device in dict.fromkeys(devices):
            if device.type == "cpu" or device in self.devices:
                continue
            backend = torch.get_device_module(device)
            # Triton launches on the current GPU, and would make a context there.
            if not self.devices and device.type == "cuda":
                self.stack.enter_context(backend.device(device))
            self.devices.add(device)
            self._hold_generator(
                backend.default_generators[device.index]
                if hasattr(backend, "default_generators")
                else backend._get_default_mps_generator()
            )

    def settle_modules(self) -> None:
        """After an eager call. The compiler would trace the hook that finds more of them."""
        self._is_settled = True
        if self.compiler.is_used:
            self._hook.remove()

    def reset(self) -> None:
        self.restore()
        self._met.clear()
        for module in self.modules:
            self._lend_buffers(module)
        _seeding.reseed(self.seed)
        for generator in self._seeded:
            generator.manual_seed(self.seed)

    def reseed(self, seed: int) -> None:
        """Until the next reset, and the generators among the arguments too."""
        seed = _seeding.own_seed(self.seed + seed)
        _seeding.reseed(seed)
        for generator in self._generators():
            generator.manual_seed(seed)

    def random_state(self) -> RandomState:
        """Differs once any generator has been drawn from."""
        return RandomState(
            _seeding.snapshot(), [bytes(each.get_state().tolist()) for each in self._generators()]
        )

    def set_generators(self, state: RandomState) -> None:
        """Only PyTorch's."""
        for generator, saved in zip(self._generators(), state.of_torch, strict=False):
            generator.set_state(torch.frombuffer(bytearray(saved), dtype=torch.uint8))

    def borrow(self, tensor: Tensor, values: Tensor) -> Tensor:
        """Gives the caller's own tensor other values, until the next reset."""
        own = tensor.data
        self._borrowed.setdefault(id(tensor), (tensor, own, own.clone()))
        if values.dtype == tensor.dtype:
            own.copy_(values)
        else:
            tensor.data = values
        return tensor

    def lend(self, slots: Iterable[Slot], tensor: Tensor) -> None:
        """Puts a tensor into modules until the next reset, since a checkpoint reads it again."""
        for table, name in slots:
            self._lent.setdefault((id(table), name), (table, table[name]))
            table[name] = tensor

    def restore(self) -> None:
        for generator, state in self._given:
            generator.set_state(state)
        while self._lent:
            (_, name), (table, tensor) = self._lent.popitem()
            table[name] = tensor
        while self._borrowed:
            tensor, own, values = self._borrowed.popitem()[1]
            tensor.data = own.copy_(values)
        # It holds a cast of each weight, which would outlast a change of its values.
        torch.clear_autocast_cache()

    def _generators(self) -> list[torch.Generator]:
        return [*(generator for generator, _ in self._given), *self._seeded]

    def _hold_generator(self, generator: torch.Generator) -> None:
        self.stack.callback(generator.set_state, generator.get_state())
        self._seeded.append(generator)

    def _meet(self, module: Module, _: object) -> None:
        if threading.get_ident() == self._thread and module not in self._met:
            # Not one that the function makes anew in each call.
            if not self._is_settled:
                self.modules[module] = None
            self._lend_buffers(module)

    def _lend_buffers(self, module: Module) -> None:
        for owner in module.modules():
            self._met.add(owner)
            for name, buffer in owner._buffers.items():
                is_lent = (id(owner._buffers), name) in self._lent
                if buffer is not None and not buffer.requires_grad and not is_lent:
                    self.lend([(owner._buffers, name)], buffer.clone())


_held: list[Flat] = []


def is_held() -> bool:
    """Whether a check is under way, on any thread."""
    return bool(_held)


@contextmanager
def held_state(flat: Flat, options: Options) -> Iterator[State]:
    with ExitStack() as stack:
        _held.append(flat)
        stack.callback(_held.pop)
        stack.enter_context(_progress.timed(flat.name, options.config.time_limit))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(_seeding.preserved())
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", message=".*when there are global hooks on modules")
        yield State(flat, options.seed, stack)
