"""A JAX function as the engine's kernels. JAX's complex gradients are the conjugates of its."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gradcheck import _progress, _seeding
from gradcheck._core import Perturber
from gradcheck._kernels import Arrays, Kernels
from gradcheck._request import Output
from gradcheck._subject import require_same_shapes
from gradcheck.jax import _flat, _host, _perturbing
from gradcheck.jax._flat import Call, Leaf

_DLPACK_CPU = 1


class JaxKernels(Kernels):
    rekeyed: Callable[[int], Call] | None = None
    """See Flat."""

    def __init__(
        self,
        call: Call,
        leaves: Sequence[Leaf],
        outputs: Sequence[Output],
        seed: int,
        device: Any,
        is_wide: bool,
    ) -> None:
        """`device` is the engine's, or None for the host."""
        super().__init__()
        self._call, self._leaves, self._outputs = call, leaves, outputs
        self._seed, self._device, self._is_wide = _seeding.own_seed(seed), device, is_wide

    def outputs_at(self, inputs: Arrays | None) -> Arrays:
        with self._one_call():
            function, primals = self._function(inputs)
            return self._exported(function(*primals))

    def forward(self, inputs: Arrays | None, perturber: Perturber | None) -> tuple[Arrays, Any]:
        if self._is_wide and not self.has_backward:
            return self.outputs_at(inputs), None
        outputs, pull_back = self.differentiated(inputs, perturber)
        with self._x64():
            return self._exported(outputs), (outputs, pull_back)

    def differentiated(
        self, inputs: Arrays | None, perturber: Perturber | None
    ) -> tuple[list[Array], Any]:
        """The outputs as a custom rule gives them, and any pull-back."""
        with self._one_call():
            function, primals = self._function(inputs)
            if not self.has_backward and perturber is None:
                return jax.jvp(function, primals, primals)[0], None
            return _perturbing.vjp(perturber, function, primals)

    def backward(self, state: Any, upstream: Arrays, wanted: Sequence[bool]) -> Arrays:
        outputs, pull_back = state
        with self._x64():
            gradients = pull_back(
                [_imported(v, y).conj() for v, y in zip(upstream, outputs, strict=True)]
            )
            return self._per_input([gradient.conj() for gradient in gradients])

    def jvp(self, inputs: Arrays, tangents: Arrays, perturber: Perturber | None) -> Arrays:
        with self._one_call():
            function, primals = self._function(inputs)
            return self._exported(
                _perturbing.jvp(perturber, function, primals, _directions(tangents, primals))
            )

    def double_backward(
        self, inputs: Arrays, upstream: Arrays, cotangents: Arrays, perturber: Perturber | None
    ) -> tuple[Arrays, Arrays]:
        with self._one_call():
            function, primals = self._function(inputs)
            count = len(primals)

            def gradients(*arrays: Array) -> list[Array]:
                pull_back = jax.vjp(function, *arrays[:count])[1]
                return [g.conj() for g in pull_back([v.conj() for v in arrays[count:]])]

            seeds = _directions(upstream, function(*primals))
            pull_back = _perturbing.vjp(perturber, gradients, primals + seeds)[1]
            second = [
                g.conj() for g in pull_back([c.conj() for c in _directions(cotangents, primals)])
            ]
            return self._per_input(second[:count]), self._exported(second[count:])

    @contextmanager
    def _x64(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._is_wide:
                stack.enter_context(jax.enable_x64(True))
                # An algorithm that is set as the default would round f64 operands too.
                stack.enter_context(jax.default_matmul_precision("highest"))
            yield

    @contextmanager
    def _one_call(self) -> Iterator[None]:
        _progress.count_call()
        _seeding.reseed((self._seed + self.seed) % 2**32)
        with self._x64():
            yield

    def _function(self, inputs: Arrays | None) -> tuple[_perturbing.Function, list[Array]]:
        own = [_flat.widened(leaf.array) if self._is_wide else leaf.array for leaf in self._leaves]
        own = own if inputs is not None else [jnp.copy(array) for array in own]
        call = self.rekeyed(self.seed % 2**31) if self.rekeyed and self.seed else self._call
        function, primals = _flat.of_inexact(
            call, own if inputs is None else _directions(inputs, own)
        )

        def checked(*arrays: Array) -> list[Array]:
            outputs = function(*arrays)
            require_same_shapes(self._outputs, [y.shape for y in outputs])
            return outputs

        return checked, primals

    def _per_input(self, gradients: Sequence[Array]) -> Arrays:
        given = iter(self._exported(gradients))
        return [next(given) if leaf.differentiable else None for leaf in self._leaves]

    def _exported(self, arrays: Sequence[Array]) -> Arrays:
        if self._device is None:
            return [_host.for_engine(array) for array in arrays]
        return [
            jax.device_put(jnp.asarray(array), self._device).block_until_ready() for array in arrays
        ]


def _imported(array: Any, like: Array) -> Any:
    is_on_host = array.__dlpack_device__()[0] == _DLPACK_CPU
    values = _host.from_engine(array) if is_on_host else jax.dlpack.from_dlpack(array)
    return jax.device_put(values.astype(like.dtype, copy=False), jnp.asarray(like).sharding)


def _directions(arrays: Arrays, likes: Sequence[Array]) -> list[Array]:
    given = [array for array in arrays if array is not None]
    return [_imported(array, like) for array, like in zip(given, likes, strict=True)]
