"""Loads and stores, held to the tensors that a launch was given."""

import sys
from collections.abc import Iterable
from types import FrameType

import numpy as np
from triton._C.libtriton import interpreter as native

from gradcheck import _launches
from gradcheck.triton._formats import Array, NumpyType, bits_of, converted


class Memory:
    """That of one launch."""

    def __init__(self, extents: Iterable[tuple[int, int]]) -> None:
        """Each extent is a first address and a length in bytes."""
        self._extents = sorted((start, start + length) for start, length in extents)
        self.has_raw_addresses = False
        """The kernel made a pointer of an integer, so it may reach any other tensor."""

    def load(self, addresses: Array, mask: Array, other: Array) -> Array:
        """In the dtype of `other`."""
        raw = np.ascontiguousarray(bits_of(other))
        inside = self.inside(addresses, mask, other.itemsize, "loads")
        loaded: Array = native.load(addresses, inside, raw, raw.dtype)
        return loaded.view(other.dtype)

    def store(self, addresses: Array, mask: Array, values: Array) -> None:
        inside = self.inside(addresses, mask, values.itemsize, "stores")
        native.store(addresses, np.ascontiguousarray(bits_of(values)), inside)

    def add(self, addresses: Array, mask: Array, terms: Array, stored: NumpyType) -> Array:
        """An atomic sum of floats, which rounds after each term. Gives what each lane found."""
        pending = np.flatnonzero(self.inside(addresses, mask, stored.itemsize, "adds"))
        found = np.zeros(addresses.shape, stored)
        while pending.size:
            places, first = np.unique(addresses.flat[pending], return_index=True)
            lanes, every = pending[first], np.ones(places.shape, np.bool_)
            old = found.flat[lanes] = self.load(places, every, np.zeros(places.shape, stored))
            total = converted(old, terms.dtype) + terms.flat[lanes]
            self.store(places, every, converted(total, stored))
            pending = np.delete(pending, first)
        return found

    def inside(self, addresses: Array, mask: Array, width: int, access: str) -> Array:
        """The mask without the lanes that lie outside every tensor. Those are reported."""
        mask = np.ascontiguousarray(np.broadcast_to(mask, addresses.shape), np.bool_)
        active = addresses[mask]
        if self.has_raw_addresses or not active.size:
            return mask
        lowest, highest = int(active.min()), int(active.max())
        if any(start <= lowest and highest + width <= end for start, end in self._extents):
            return mask
        inside = np.zeros_like(mask)
        for start, end in self._extents:
            if end - start >= width:
                inside |= mask & (addresses >= start) & (addresses <= end - width)
        if (inside != mask).any():
            _launches.report_stray_access(f"{_kernel_line()} {access} outside the launch's tensors")
        return inside


def _kernel_line() -> str:
    """The innermost that is not of Triton, or of this package."""
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_globals["__name__"].startswith(("triton.", "gradcheck.")):
        frame = frame.f_back
    return f"{frame.f_code.co_name}, at {frame.f_code.co_filename}:{frame.f_lineno},"
