"""A JAX function at its arguments."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gradcheck import _core, _seeding
from gradcheck._arithmetic import Arithmetic, coarsest
from gradcheck._kernels import Arrays, Kernels
from gradcheck._request import Input, Output
from gradcheck._subject import FunctionRaised, NoOutput, Subject
from gradcheck.jax import _arithmetic, _flat, _holding, _host, _widening
from gradcheck.jax._flat import Call, Flat
from gradcheck.jax._kernels import JaxKernels

_IN_F32 = {"float64": np.float32, "complex128": np.complex64}


def _leaves_memory_free() -> bool:
    """By default JAX holds three quarters of a GPU's memory, which the engine cannot use."""
    preallocates = os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE") not in ("false", "False", "0")
    return not preallocates or os.environ.get("XLA_PYTHON_CLIENT_ALLOCATOR") == "platform"


class JaxSubject(Subject):
    has_strides = False

    def __init__(self, flat: Flat, seed: int) -> None:
        self._flat, self._seed = flat, seed
        self.name, self.is_derivative = flat.name, flat.is_derivative
        self.backward_sources = flat.backward_sources
        self.inputs = [
            Input(
                leaf.name,
                leaf.position,
                _host.for_engine(leaf.array),
                leaf.differentiable,
            )
            for leaf in flat.leaves
        ]
        place, *others = next(leaf.array.devices() for leaf in flat.leaves if leaf.differentiable)
        self._place = place
        name = f"cuda:{place.local_hardware_id}"
        is_cuda = not others and str(place).startswith("cuda")
        shares_gpu = is_cuda and _leaves_memory_free() and _core.has_device(name)
        self._device = place if shares_gpu else None
        self.device = name if shares_gpu else "cpu"

        _seeding.reseed(_seeding.own_seed(seed))
        before = _seeding.snapshot()
        try:
            # Copies, since a function may donate its arguments.
            self._trial = flat.call([jnp.copy(leaf.array) for leaf in flat.leaves])
        except Exception as exception:
            raise FunctionRaised(self.name, exception) from None
        self._draws_globally = _seeding.snapshot() != before
        if not self._trial:
            raise NoOutput(self.name)
        for name, output in self._trial.items():
            if str(output.dtype) not in _flat.FLOATS:
                raise NotImplementedError(
                    f"{name}: gradients of {output.dtype} arrays cannot be checked"
                )
        self.outputs = [Output(name, y.shape, str(y.dtype)) for name, y in self._trial.items()]

    def kernels(self, has_backward: bool) -> JaxKernels:
        kernels = self._kernels(self._flat.call, is_wide=False, has_backward=has_backward)
        kernels.rekeyed = self._flat.rekeyed
        return kernels

    def widened(self) -> Kernels:
        kernels = self._tried(self._staying_wide)
        with jax.enable_x64(True):
            arrays = [_flat.widened(leaf.array) for leaf in self._flat.leaves]
            program = self._program(arrays)
            casts = re.search(r"(f16|f32|c64)\[", program)
            # An f64 function that casts down is what ships, so it is its own truth as it is.
            if casts and not self._is_wide() and not self._draws_globally:
                with suppress(Exception):
                    kernels = self._tried(_widening.without_casts(self._flat.call, arrays))
        kernels.is_f64_inside = bool(program) and not (
            casts or re.search("callback|ffi|pallas", program)
        )
        return kernels

    def _is_wide(self) -> bool:
        leaves = (leaf for leaf in self._flat.leaves if leaf.differentiable)
        return all(str(leaf.array.dtype) in _IN_F32 for leaf in leaves)

    def in_f32(self) -> Kernels:
        has_x64 = jax.enable_x64.value

        def call(arrays: Sequence[Array]) -> dict[str, Array]:
            narrower = [x.astype(_IN_F32.get(str(x.dtype), x.dtype)) for x in arrays]
            with jax.enable_x64(has_x64):
                outputs = self._staying_wide(narrower)
            return {name: _flat.widened(y) for name, y in outputs.items()}

        return self._tried(call)

    def reference(self, function: Callable[..., Any]) -> Kernels:
        return self._as_given_truth(self._flat.bind(function), "reference")

    def surrogate(self, function: Callable[..., Any]) -> Kernels:
        call = self._flat.bind(function)

        def held_at(inputs: Arrays) -> Kernels:
            with jax.enable_x64(True):
                arrays = [_flat.widened(jnp.asarray(_host.from_engine(x))) for x in inputs]
                held = _holding.held_at(call, arrays)
            return self._kernels(held, is_wide=True, has_backward=False)

        kernels = self._as_given_truth(call, "surrogate")
        kernels.held_at = held_at
        return kernels

    def upstream(self, given: Any) -> Arrays:
        values = jax.tree.leaves(given)
        if len(values) != len(self._trial):
            raise ValueError(
                f"expected upstream gradients for {', '.join(self._trial)}; got {len(values)}"
            )
        arrays = [
            jnp.full_like(y, v) if isinstance(v, int | float | complex) else jnp.asarray(v)
            for v, y in zip(values, self._trial.values(), strict=True)
        ]
        return [_host.for_engine(array.conj()) for array in arrays]

    def is_random(self) -> bool:
        return self._draws_globally or "random_bits" in self._program(
            [leaf.array for leaf in self._flat.leaves]
        )

    def arithmetic(self) -> Arithmetic | None:
        """From the first of the backward, the forward and the plain program that can be traced."""
        function, primals = _flat.of_inexact(
            self._flat.call, [leaf.array for leaf in self._flat.leaves]
        )

        def backward(*arrays: Array) -> Any:
            outputs, pull_back = jax.vjp(function, *arrays)
            return outputs, pull_back(outputs)

        def forward(*arrays: Array) -> Any:
            return jax.jvp(function, arrays, arrays)

        for form in (backward, forward, function):
            with suppress(Exception):
                program = jax.make_jaxpr(form)(*primals)
                return coarsest(_arithmetic.of_products(program.jaxpr, self._place))
        return None

    def plain_call(self, has_backward: bool) -> Kernels | None:
        """The function on f64 inputs that it rounds, or None if its outputs are the same bits under
        differentiation. A custom rule computes them anew."""
        has_x64 = jax.enable_x64.value

        def plain(arrays: Sequence[Array]) -> dict[str, Array]:
            leaves = self._flat.leaves
            own = [x.astype(leaf.array.dtype) for x, leaf in zip(arrays, leaves, strict=True)]
            with jax.enable_x64(has_x64):
                return self._flat.call(own)

        outputs, _ = self.kernels(has_backward).differentiated(None, None)
        if all(map(np.array_equal, outputs, self._trial.values())):
            return None
        return self._kernels(plain, is_wide=True, has_backward=False)

    def derivative(self, mode: str) -> Flat:
        """The JVP or the VJP, along directions that are drawn."""
        if mode == "fwd":
            likes = {
                f"tangent of {leaf.name}": leaf.array
                for leaf in self._flat.leaves
                if leaf.differentiable
            }
        else:
            likes = {f"upstream of {name}": y for name, y in self._trial.items()}
        keys = jax.random.split(jax.random.key(_seeding.own_seed(self._seed) >> 1), len(likes))
        directions = {
            name: jax.random.normal(key, x.shape, x.dtype)
            for (name, x), key in zip(likes.items(), keys, strict=True)
        }
        return _flat.derivative_of(self._flat, mode, directions)

    def _as_given_truth(self, call: Call, role: str) -> Kernels:
        try:
            return self._tried(call)
        except Exception as exception:
            raise FunctionRaised(f"the {role} of {self.name}", exception) from None

    def _staying_wide(self, arrays: Sequence[Array]) -> dict[str, Array]:
        outputs = self._flat.call(arrays)
        for name, output in outputs.items():
            if output.dtype.itemsize <= 2:
                raise TypeError(f"{name} stays {output.dtype}")
        return outputs

    def _program(self, arrays: Sequence[Array]) -> str:
        """The jaxpr's text, or none if the function needs concrete values."""
        function, primals = _flat.of_inexact(self._flat.call, arrays)
        try:
            return str(jax.make_jaxpr(function)(*primals))
        except Exception:
            return ""

    def _kernels(self, call: Call, *, is_wide: bool, has_backward: bool) -> JaxKernels:
        kernels = JaxKernels(
            call, self._flat.leaves, self.outputs, self._seed, self._device, is_wide
        )
        kernels.has_backward = has_backward
        return kernels

    def _tried(self, call: Call) -> JaxKernels:
        """In f64. Raises if the forward pass does. A backward pass is only a short cut."""
        kernels = self._kernels(call, is_wide=True, has_backward=True)
        outputs = kernels.outputs_at(None)
        try:
            kernels.backward(kernels.forward(None, None)[1], outputs, [])
        except Exception:
            kernels.has_backward = False
        return kernels
