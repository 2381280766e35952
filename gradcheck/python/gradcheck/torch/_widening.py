"""Keeps a function in f64, although it casts, or reads narrower tensors that are not its inputs."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from gradcheck.torch._flat import FLOAT8

WIDER = {
    torch.float32: torch.float64,
    torch.float16: torch.float64,
    torch.bfloat16: torch.float64,
    torch.complex64: torch.complex128,
}
_WIDENED = WIDER | dict.fromkeys(FLOAT8, torch.float64)
_CASTS = {
    Tensor.float: torch.float32,
    Tensor.half: torch.float16,
    Tensor.bfloat16: torch.bfloat16,
    Tensor.cfloat: torch.complex64,  # type: ignore[attr-defined]
}
# By default they take that of the dtype that they compute in.
_EPS_FROM_DTYPE = (torch.rms_norm, torch.nn.functional.rms_norm)
# From the narrowest.
_ARITHMETIC = {
    torch.bfloat16: "bf16",
    torch.float16: "f16",
    torch.float32: "f32",
    torch.complex64: "f32",
}


class Widening(TorchFunctionMode):
    """For one call."""

    keeps_float8_casts = False
    has_removed_float8_cast = False

    def __init__(self, had_narrow_inputs: bool, shown: torch.dtype | None = None) -> None:
        """With `shown`, an f64 tensor says that it has that dtype."""
        super().__init__()
        self._had_narrow_inputs, self._shown = had_narrow_inputs, shown
        self.was_needed = shown is not None
        self._casts: set[torch.dtype] = set()
        self._copies: dict[int, tuple[Tensor, Tensor]] = {}

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func in _CASTS:
            func, args = Tensor.to, (args[0], _CASTS[func])
        if func in _EPS_FROM_DTYPE and (self._had_narrow_inputs or self._casts):
            args, kwargs = self._with_narrow_eps(*args, **kwargs or {})
        args, kwargs = pytree.tree_map(self._widened, (args, kwargs or {}))
        with self._allowing_plain_attention():
            result = func(*args, **kwargs or {})
        if self._shown and result is torch.float64:
            return self._shown
        return self._widened(result) if isinstance(result, Tensor) else result

    def removed_cast(self) -> str | None:
        return next((name for dtype, name in _ARITHMETIC.items() if dtype in self._casts), None)

    def _allowing_plain_attention(self) -> AbstractContextManager[object]:
        """The function may hold attention to a fused kernel, and on a GPU none takes f64."""
        if torch.backends.cuda.math_sdp_enabled():
            return nullcontext()
        self.was_needed = True
        return sdpa_kernel(SDPBackend.MATH)

    def _with_narrow_eps(
        self, input: Tensor, normalized_shape: Any, weight: Any = None, eps: float | None = None
    ) -> tuple[Sequence[Any], dict[str, Any]]:
        if eps is None:
            self.was_needed, eps = True, torch.finfo(torch.float32).eps
        return (input, normalized_shape, weight, eps), {}

    def _widened(self, value: Any) -> Any:
        if isinstance(value, torch.dtype) and value in FLOAT8:
            if self.keeps_float8_casts:
                return value
            self.has_removed_float8_cast = True
        if isinstance(value, torch.dtype) and value in _WIDENED:
            self.was_needed = True
            self._casts.add(value)
            return _WIDENED[value]
        if not isinstance(value, Tensor) or value.dtype not in _WIDENED:
            return value
        self.was_needed = True
        # One copy per tensor, so that what is written to it can be read back.
        if id(value) not in self._copies:
            self._copies[id(value)] = value, value.to(_WIDENED[value.dtype])
        return self._copies[id(value)][1]
