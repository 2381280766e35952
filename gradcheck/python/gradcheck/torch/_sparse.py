"""A sparse tensor as a dense one for the engine, and the way back, which autograd follows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

_BY_ROWS, _BY_COLUMNS = (torch.sparse_csr, torch.sparse_bsr), (torch.sparse_csc, torch.sparse_bsc)
LAYOUTS = (torch.sparse_coo, *_BY_ROWS, *_BY_COLUMNS)
_Parts = tuple[Tensor, Callable[[Tensor], Tensor]]


def stored_values(x: Tensor) -> _Parts:
    """In their own order, with any duplicates."""
    return x._values() if x.layout == torch.sparse_coo else x.values(), partial(_with_values, x)


def all_elements(x: Tensor, masked: bool) -> _Parts:
    """As in torch.autograd.gradcheck. With `masked`, one that is not stored has no effect.
    Otherwise all are stored, once such an element is not zero."""
    own = x.coalesce() if x.layout == torch.sparse_coo else x
    values = stored_values(own)[0]
    is_stored = _with_values(own, torch.ones_like(values)).to_dense() != 0
    has_blocks = x.layout in (torch.sparse_bsr, torch.sparse_bsc)
    block = values.shape[x.dim() - x.dense_dim() - 1 :][:2] if has_blocks else None
    full = values.new_ones(x.shape).to_sparse(
        layout=x.layout, blocksize=block, dense_dim=x.dense_dim()
    )

    def rebuilt(dense: Tensor) -> Tensor:
        pattern = own if masked or not dense[~is_stored].any() else full
        sparse: Tensor = _Sampled.apply(dense, pattern)  # type: ignore[no-untyped-call]
        return sparse

    return x.to_dense(), rebuilt


def _with_values(x: Tensor, values: Tensor) -> Tensor:
    if x.layout == torch.sparse_coo:
        return torch.sparse_coo_tensor(x._indices(), values, x.shape, is_coalesced=x.is_coalesced())
    if x.layout in _BY_ROWS:
        return torch.sparse_compressed_tensor(
            x.crow_indices(), x.col_indices(), values, x.shape, layout=x.layout
        )
    return torch.sparse_compressed_tensor(
        x.ccol_indices(), x.row_indices(), values, x.shape, layout=x.layout
    )


class _Sampled(torch.autograd.Function):
    """Passes the whole gradient back, where sparse_mask() would mask it."""

    @staticmethod
    def forward(ctx: Any, dense: Tensor, pattern: Tensor) -> Tensor:
        ctx.set_materialize_grads(False)
        return dense.sparse_mask(pattern.to(dense.dtype))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> tuple[Tensor | None, None]:
        return None if gradient is None else gradient.to_dense(), None
