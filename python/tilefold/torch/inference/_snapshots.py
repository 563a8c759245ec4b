"""Tells at one glance that none of many tensors has been touched.

Asking PyTorch about each weight takes microseconds, since a model's last call has emptied the
caches. A snapshot instead compares the bytes of PyTorch's own records of a tensor and its storage.
If they are the same, then so are its place, shape, strides and dtype, and its copy-on-write mark.
"""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from ..._native import Snapshot

_MOST_AXES = 5  # A record has room for so many, and keeps more elsewhere.
_HEADER = 16  # A record starts with its class and its counts of references.
_POINTER_BYTES, _TENSOR_BYTES, _STORAGE_BYTES = 16, 160, 40

# A snapshot must notice each of these.
_CHANGES: list[Callable[[Tensor], object]] = [
    lambda x: x.data_ptr(),
    lambda x: torch._C._swap_tensor_impl(x, x.detach()),
    lambda x: setattr(x, "data", torch.empty_like(x)),
    lambda x: setattr(x, "data", x.view(torch.int32)),
    lambda x: x.as_strided_(x.shape, x.stride(), 1),
    lambda x: x.as_strided_(x.shape, (*x.stride()[:-1], 2)),
    lambda x: x.as_strided_((*x.shape[:-1], 2), x.stride()),
]


def snapshot(tensors: list[Tensor]) -> Snapshot | None:
    """None if it might miss a change. The caller keeps their storages alive."""
    is_exact = _knows_the_records() and all(tensor.dim() <= _MOST_AXES for tensor in tensors)
    return _snapshot(tensors) if is_exact else None


def _snapshot(tensors: list[Tensor]) -> Snapshot:
    """A tensor's pointer to its record comes first, since a swap may free that."""
    pointers = [(id(each) + object.__basicsize__, _POINTER_BYTES) for each in tensors]
    records = [(each._cdata + _HEADER, _TENSOR_BYTES) for each in tensors]
    storages = [(each.untyped_storage()._cdata + _HEADER, _STORAGE_BYTES) for each in tensors]
    return Snapshot(tensors, pointers + records + storages)


@functools.cache
def _knows_the_records() -> bool:
    """Their layout is private to each release of PyTorch, so it is tried out."""

    def is_noticed(change: Callable[[Tensor], object]) -> bool:
        storage = torch._lazy_clone(torch.empty(4, dtype=torch.float32, device="cpu"))
        tensor = storage.as_strided([1] * _MOST_AXES, [1] * _MOST_AXES).detach()
        before = _snapshot([tensor])
        change(tensor)
        return not before.holds([tensor])

    with torch.inference_mode(False):
        return all(map(is_noticed, _CHANGES))
