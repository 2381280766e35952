"""tl.reduce and tl.associative_scan. They combine in a tree, as a GPU does."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import triton.language as tl

from gradcheck.triton._formats import Array
from gradcheck.triton._source import BlockAsCondition
from gradcheck.triton._values import at_run_time, plain, tensor

_Blocks = Sequence[Array]
_Combine = Callable[[_Blocks, _Blocks], _Blocks]
_UFUNCS = {
    "_sum_combine": np.add,
    "_prod_combine": np.multiply,
    "_elementwise_max": np.fmax,
    "_elementwise_min": np.fmin,
}


def reduce(input: Any, axis: Any, combine_fn: Any, keep_dims: Any = False, **_: Any) -> Any:
    def fold(blocks: _Blocks, combine: _Combine) -> _Blocks:
        while len(blocks[0]) > 1:
            blocks = combine([each[0::2] for each in blocks], [each[1::2] for each in blocks])
        return blocks

    def finished(block: Array, given: Any) -> Array:
        if not plain(keep_dims):
            return block[0, ...] if plain(axis) is None else np.squeeze(block, plain(axis))
        return block.reshape([1] * len(given.shape)) if plain(axis) is None else block

    return _along(input, plain(axis), combine_fn, fold, finished)


def associative_scan(input: Any, axis: Any, combine_fn: Any, reverse: Any = False, **_: Any) -> Any:
    order = slice(None, None, -1 if plain(reverse) else 1)

    def fold(blocks: _Blocks, combine: _Combine) -> _Blocks:
        blocks, gap = [each[order].copy() for each in blocks], 1
        while gap < len(blocks[0]):
            later = combine([each[:-gap] for each in blocks], [each[gap:] for each in blocks])
            for block, values in zip(blocks, [each.copy() for each in later], strict=True):
                block[gap:] = values
            gap *= 2
        return [each[order] for each in blocks]

    return _along(input, plain(axis), combine_fn, fold, lambda block, _: block)


def _along(
    given: Any,
    axis: int | None,
    function: Any,
    fold: Callable[[_Blocks, _Combine], _Blocks],
    finished: Callable[[Array, Any], Array],
) -> Any:
    """`fold` works along the first axis."""
    inputs = [given] if isinstance(given, tl.tensor) else list(given)
    blocks = [
        x.handle.data.ravel() if axis is None else np.moveaxis(x.handle.data, axis, 0)
        for x in inputs
    ]
    results = []
    folded = fold(blocks, _combining(function, [x.dtype for x in inputs]))
    for block, x in zip(folded, inputs, strict=True):
        values = finished(block if axis is None else np.moveaxis(block, 0, axis), x)
        results.append(tensor(values, x.dtype, values.ndim > 0))
    return results[0] if isinstance(given, tl.tensor) else tuple(results)


def _combining(function: Any, dtypes: Sequence[Any]) -> _Combine:
    ufunc = _UFUNCS.get(function.fn.__name__)
    if ufunc and function.fn.__module__ == tl.standard.__name__:
        return lambda left, right: [ufunc(left[0], right[0])]

    def call(operands: _Blocks, is_block: bool) -> _Blocks:
        results = function(*map(tensor, operands, [*dtypes] * 2, [is_block] * len(operands)))
        several = results if len(dtypes) > 1 else [results]
        return [at_run_time(y).to(t).handle.data for y, t in zip(several, dtypes, strict=True)]

    def combine(left: _Blocks, right: _Blocks) -> _Blocks:
        # A block has a power of two of elements.
        shape, size = left[0].shape, left[0].size
        operands = [np.resize(each, 1 << (size - 1).bit_length()) for each in (*left, *right)]
        try:
            results = [np.resize(each, size) for each in call(operands, True)]
        except BlockAsCondition:  # It is written for scalars, and branches on them.
            each_lane = [call([x[i] for x in operands], False) for i in range(size)]
            results = [np.concatenate(lanes) for lanes in zip(*each_lane, strict=True)]
        return [each.reshape(shape) for each in results]

    return combine
