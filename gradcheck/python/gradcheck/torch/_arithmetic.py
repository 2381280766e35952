"""Reads from PyTorch and Triton where a function computes more coarsely than its tensors say."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from gradcheck._arithmetic import Arithmetic, has_tf32
from gradcheck.torch._watching import Watching, tensors_in

_AUTOCAST_NAMES = {torch.bfloat16: "bf16", torch.float16: "f16"}
# The operators that each setting governs, by the last but one part of its name.
_FAMILIES = {
    **dict.fromkeys(
        ("mm", "addmm", "addmm_", "_addmm_activation", "bmm", "baddbmm", "baddbmm_", "addbmm"),
        "matmul",
    ),
    **dict.fromkeys(("convolution", "_convolution", "convolution_backward"), "conv"),
    **dict.fromkeys(("_cudnn_rnn", "mkldnn_rnn_layer"), "rnn"),
}


def of_setting(family: str, device: torch.device) -> Arithmetic | None:
    """What an f32 operator of this family may compute in. A device without it ignores a setting."""
    if device.type == "cuda":
        library = "cuda" if family == "matmul" else "cudnn"
        is_on = family == "matmul" or torch.backends.cudnn.enabled
        possible = {"tf32": lambda: has_tf32(torch.cuda.get_device_capability(device)[0])}
    else:
        library, is_on = "mkldnn", device.type == "cpu" and torch._C._get_mkldnn_enabled()
        possible = {
            "tf32": lambda: torch.cpu._is_amx_fp16_supported(),
            "bf16": lambda: torch.ops.mkldnn._is_mkldnn_bf16_supported(),
        }
    backend = getattr(torch.backends, library)
    try:
        name = getattr(backend, family).fp32_precision
    except AttributeError:  # Before PyTorch 2.9.
        older = backend.matmul if library == "cuda" else backend
        name = "tf32" if getattr(older, "allow_tf32", False) else "ieee"
    if not (is_on and name in possible and possible[name]()):
        return None
    return Arithmetic(name, f"torch.backends.{library}.{family}.fp32_precision is '{name}'")


def may_be_reduced(devices: Sequence[torch.device]) -> bool:
    return any(
        device.type == "cuda" or of_setting(family, device)
        for device in devices
        for family in set(_FAMILIES.values())
    )


class Products(Watching):
    """Finds the f32 matmuls and convolutions that a setting makes coarser."""

    def __init__(self, found: set[Arithmetic]) -> None:
        super().__init__()
        self._found = found

    def see(
        self, func: Any, args: Sequence[Any], kwargs: dict[str, Any], run: Callable[[], Any]
    ) -> Any:
        family = _FAMILIES.get(func.overloadpacket.__name__) if func.namespace == "aten" else None
        is_single = family and args[0].dtype in (torch.float32, torch.complex64)
        if family and is_single and (arithmetic := of_setting(family, args[0].device)):
            self._found.add(arithmetic)
        return run()


class Autocasts(TorchFunctionMode):
    """Finds the f32 tensors that autocast narrows. One that it leaves alone is judged as f32."""

    def __init__(self, found: set[Arithmetic]) -> None:
        super().__init__()
        self._found = found

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **kwargs or {})
        for y in tensors_in(result) if _is_under_autocast() else ():
            if y.dtype in _AUTOCAST_NAMES and _has_f32((args, kwargs)):
                self._found.add(Arithmetic(_AUTOCAST_NAMES[y.dtype], "autocast is on"))
        return result


def _is_under_autocast() -> bool:
    """Also where it is switched off again, as custom_fwd does while it casts."""
    torch.autocast_increment_nesting()
    return bool(torch.autocast_decrement_nesting() > 0 or torch._C._is_any_autocast_enabled())


def _has_f32(values: Any) -> bool:
    return any(x.dtype == torch.float32 for x in tensors_in(values))


@contextmanager
def triton_dots(found: set[Arithmetic]) -> Iterator[None]:
    """Reads each launched kernel's IR, in which a dot of f32 blocks names its precision."""
    jit: Any = sys.modules.get("triton.runtime.jit")
    if jit is None:
        yield
        return
    launch = jit.JITFunction.run

    def run(*arguments: Any, **keywords: Any) -> Any:
        kernel = launch(*arguments, **keywords)
        source = getattr(kernel, "asm", {}).get("ttir", "")
        if re.search(r"tt\.dot .*inputPrecision = tf32\b[^:]*: tensor<[\dx]+xf32[,>]", source):
            found.add(Arithmetic("tf32", "that is the input_precision of a Triton dot"))
        return kernel

    jit.JITFunction.run = run
    try:
        yield
    finally:
        jit.JITFunction.run = launch
