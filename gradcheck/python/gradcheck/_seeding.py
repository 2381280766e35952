"""Holds Python's and NumPy's global generators to one seed."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def own_seed(seed: int) -> int:
    """Not one that the caller's inputs were likely drawn from."""
    return (seed + 0x9E3779B9) % 2**32


def reseed(seed: int) -> None:
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed)


def snapshot() -> object:
    """Differs once a generator has been drawn from."""
    numpy = sys.modules.get("numpy")
    state = numpy.random.get_state() if numpy else (None, None, None)
    return random.getstate(), state[2:]


@contextmanager
def preserved() -> Iterator[None]:
    numpy = sys.modules.get("numpy")
    state, numpy_state = random.getstate(), numpy.random.get_state() if numpy else None
    try:
        yield
    finally:
        random.setstate(state)
        if numpy:
            numpy.random.set_state(numpy_state)
