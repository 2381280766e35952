"""Copies that keep a tensor's strides. Autograd sees each as a copy."""

import torch
from torch import Tensor


def strided_copy(tensor: Tensor, device: torch.device) -> Tensor:
    """Elements that share memory still do."""
    if tensor.is_contiguous():
        return tensor.to(device, copy=True)
    span = 1 + sum(
        (extent - 1) * stride for extent, stride in zip(tensor.shape, tensor.stride(), strict=True)
    )
    memory = tensor.as_strided((span,), (1,)).to(device, copy=True)
    return memory.as_strided(tensor.shape, tensor.stride())


def writable_copy(tensor: Tensor, like: Tensor) -> Tensor:
    """With the strides of `like`, unless its elements share memory."""
    reach = 0
    for stride, extent in sorted(zip(like.stride(), like.shape, strict=True)):
        if extent > 1 and stride <= reach:
            return tensor.clone()
        reach += (extent - 1) * stride
    return tensor.new_empty_strided(like.shape, like.stride()).copy_(tensor)
