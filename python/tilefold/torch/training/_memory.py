"""Allocates results. The faults on a large one's small pages take longer than filling it does."""

import torch
from torch import Tensor

from ... import _native


def empty_like(tensor: Tensor, channels_last: bool) -> Tensor:
    if not channels_last:
        return torch.empty_like(tensor, memory_format=torch.contiguous_format)
    order = 0, *range(2, tensor.dim()), 1
    return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype, device=tensor.device)


def on_huge_pages(result: Tensor) -> Tensor:
    """Returns a new tensor that nothing has written yet, which gets huge pages if it is large."""
    _native.prefer_huge_pages(result.data_ptr(), result.nbytes)
    return result
