"""Shows the memory that a function allocates and never writes."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from gradcheck.torch._flat import is_inexact
from gradcheck.torch._watching import Watching


def allocates(func: Any) -> bool:
    return bool(func.namespace == "aten" and "empty" in func.name())


class FillingWithNan(Watching):
    """PyTorch's deterministic mode does this too, but it also selects other kernels."""

    def see(
        self, func: Any, args: Sequence[Any], kwargs: dict[str, Any], run: Callable[[], Any]
    ) -> Any:
        result = run()
        if allocates(func) and result.layout == torch.strided and is_inexact(result):
            result.fill_(torch.nan)
        return result


def with_nans_of(filled: Tensor | None, plain: Tensor | None) -> Tensor | None:
    """`plain` itself if the run that filled its memory has no NaN."""
    if filled is None or plain is None or filled.layout != torch.strided:
        return plain
    unwritten = filled.isnan()
    return plain.detach().masked_fill(unwritten, torch.nan) if unwritten.any() else plain
