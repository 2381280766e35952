"""Answers what libraries ask of Triton's driver, on a machine that has none."""

from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from triton.runtime import driver


def stand_in_if_missing() -> None:
    try:
        driver.active.get_current_target()
    except Exception:
        driver.set_active(HostDriver())
        # A library then takes torch.cpu for torch.cuda, and selects a device through it.
        vars(torch.cpu).setdefault("device", nullcontext)


class _Target(NamedTuple):
    backend: str = "cpu"
    arch: int = 0
    warp_size: int = 32


class HostDriver:
    @property
    def utils(self) -> "HostDriver":
        return self

    def get_device_properties(self, _: object = None) -> dict[str, int]:
        """An H100's, but with so few processors that a small case gives each several rows."""
        return {
            "multiprocessor_count": 4,
            "max_shared_mem": 232448,
            "max_num_regs": 65536,
            "warpSize": 32,
        }

    def get_current_target(self) -> _Target:
        return _Target()

    def get_current_device(self) -> int:
        return 0

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cpu")

    def get_benchmarker(self) -> Any:
        """No config is timed."""
