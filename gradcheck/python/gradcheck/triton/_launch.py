"""One launch of a kernel: its programs run one after another, on the host."""

import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter

from gradcheck import _launches
from gradcheck.triton._formats import precision
from gradcheck.triton._memory import Memory
from gradcheck.triton._source import interpreted
from gradcheck.triton._values import at_run_time

_BY_TORCH_NAME = {
    "bool": "int1",
    "float8_e4m3fn": "float8e4nv",
    "float8_e5m2": "float8e5",
    "float8_e4m3fnuz": "float8e4b8",
    "float8_e5m2fnuz": "float8e5b16",
}
_signature = functools.cache(inspect.signature)


def launch(kernel: Any, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> None:
    """Takes the place of a kernel's run(). Keywords for the compiler are left out."""
    if warmup:
        return
    for hook in getattr(kernel, "pre_run_hooks", ()):
        hook(*args, **kwargs)
    signature = _signature(kernel.fn)
    bound = signature.bind(*args, **{n: x for n, x in kwargs.items() if n in signature.parameters})
    bound.apply_defaults()
    extents = [int(n) for n in (grid(dict(bound.arguments)) if callable(grid) else grid)]
    extents += [1] * (3 - len(extents))

    tensors = _Tensors()
    for value in bound.arguments.values():
        tensors.gather(value)
    precision.is_wide = tensors.has_f64 and not _launches.is_as_shipped()
    builder = interpreter.interpreter_builder
    builder.memory = tensors.memory()
    builder.set_grid_dim(*extents)
    arguments = {
        name: tensors.argument(value, signature.parameters[name].annotation)
        for name, value in bound.arguments.items()
    }
    program = interpreted(kernel.fn)
    with np.errstate(all="ignore"):
        for index in itertools.product(*map(range, extents)):
            builder.set_grid_idx(*index)
            program(**arguments)
    tensors.copy_back()


def call(kernel: Any, *args: Any, **kwargs: Any) -> Any:
    """Takes the place of one kernel's call of another."""
    return interpreted(kernel.fn)(*args, **kwargs)


class _Tensors:
    """Those of a launch, with a copy on the host of each that is not there."""

    def __init__(self) -> None:
        self.has_f64 = False
        self._storages: dict[int, tuple[Any, Any]] = {}

    def gather(self, value: Any) -> None:
        if isinstance(value, tuple):
            for part in value:
                self.gather(part)
        elif hasattr(value, "block_shape"):
            self.gather(value.base)
        elif hasattr(value, "data_ptr"):
            storage = _storage_of(value)
            if storage.data_ptr() not in self._storages:
                self._storages[storage.data_ptr()] = storage, storage.cpu()
            self.has_f64 |= _element_type(value) == tl.float64

    def memory(self) -> Memory:
        return Memory((host.data_ptr(), host.nbytes()) for _, host in self._storages.values())

    def argument(self, value: Any, annotation: Any = None) -> Any:
        if annotation is tl.constexpr or (
            isinstance(annotation, str) and "constexpr" in annotation
        ):
            return value
        if isinstance(value, tuple):
            make: Callable[..., Any] = getattr(value, "_make", tuple)
            return make(map(self.argument, value))
        if hasattr(value, "block_shape"):
            shape, strides = self.argument((*value.shape,)), self.argument((*value.strides[:-1],))
            return tl.make_tensor_descriptor(
                self.argument(value.base),
                list(shape),
                [*strides, tl.constexpr(1)],
                [tl.constexpr(each) for each in value.block_shape],
                *([value.padding] if hasattr(value, "padding") else []),
            )
        if not hasattr(value, "data_ptr"):
            declared = annotation if type(annotation) is tl.dtype else None
            return value if isinstance(value, tl.constexpr) else at_run_time(value, declared)
        storage, host = self._storages[_storage_of(value).data_ptr()]
        address = host.data_ptr() + max(value.data_ptr() - storage.data_ptr(), 0)
        pointer = tl.pointer_type(_element_type(value))
        return tl.tensor(interpreter.TensorHandle(np.array([address], np.uint64), pointer), pointer)

    def copy_back(self) -> None:
        for storage, host in self._storages.values():
            if host is not storage:
                storage.copy_(host)


def _storage_of(tensor: Any) -> Any:
    """triton.reinterpret() wraps a tensor."""
    return (tensor if hasattr(tensor, "untyped_storage") else tensor.base).untyped_storage()


def _element_type(tensor: Any) -> Any:
    if isinstance(tensor.dtype, tl.dtype):
        return tensor.dtype
    if tensor.is_floating_point() and tensor.element_size() == 8:  # Whatever dtype it shows.
        return tl.float64
    name = str(tensor.dtype).removeprefix("torch.")
    return getattr(tl, _BY_TORCH_NAME.get(name, name))
