"""Tells exactly whether a weight has changed, and mostly without reading it.

PyTorch clears a storage's copy-on-write mark whenever it hands out a pointer for writing: to an
operator, an optimiser, NumPy or DLPack. So a storage that nothing else holds is marked, and has not
changed while the mark lasts. Any other is read at each call, and compared by its digest.
"""

import contextlib
import ctypes
import operator
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ... import _native
from ..capture._dynamo import LOCK
from ._snapshots import snapshot

_is_marked = torch._C._is_cow_tensor
_dtype = operator.attrgetter("dtype")


def _holders(tensor: Tensor) -> tuple[int, int]:
    """How many hold the tensor, and how many its storage."""
    return tensor._use_count(), torch._C._storage_Use_Count(tensor.untyped_storage()._cdata)


def _holders_of_a_watched_tensor() -> tuple[int, int]:
    """Releases of PyTorch count in different ways."""
    tensor = torch.empty(1, device="cpu")
    _alias = tensor.detach()
    return _holders(tensor)


_FEWEST_HOLDERS = _holders_of_a_watched_tensor()


def _extent(tensor: Tensor) -> tuple[int, int]:
    """The address of its first byte, and the number of bytes up to its last. The mark stays."""
    size = tensor.element_size()
    steps = sum((n - 1) * stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True))
    start, count = tensor.storage_offset() * size, (steps + 1) * size if tensor.numel() else 0
    if start + count > tensor.untyped_storage().nbytes() and count:
        raise ValueError("a weight's storage has been freed or cut short")
    return torch._C._data_address(tensor) + start, count


def borrow(tensor: Tensor) -> Tensor:
    """Its memory in another storage, which can be read without clearing the mark."""
    address, count = _extent(tensor)
    if count == 0:
        return tensor.detach()
    memory = torch.frombuffer((ctypes.c_char * count).from_address(address), dtype=tensor.dtype)
    return memory.as_strided(tensor.shape, tensor.stride())


def lazy_copy(tensor: Tensor) -> Tensor | None:
    """A copy that shares the memory until either is written, or None if that would not be safe.

    An array that was exported earlier could write to both, and PyTorch must own the memory.
    """
    alias = tensor.detach()
    with LOCK, contextlib.suppress(RuntimeError):
        if _holders(tensor) == _FEWEST_HOLDERS and not tensor.is_inference():
            copy = torch._lazy_clone(alias)
            if _holders(tensor) == _FEWEST_HOLDERS:  # No other thread has come between.
                return copy
    return None


class _Weight:
    """All watches of a tensor share one, or a mark that one renews would deceive the others."""

    era = 0  # It grows before and after any mark is set.

    def __init__(self, tensor: Tensor) -> None:
        self.alias = tensor.detach()  # It keeps the memory alive, but not the tensor.
        self.trusted_digest: int | None = None  # For as long as the storage is marked.

    def digest(self, tensor: Tensor) -> int:
        if _is_marked(self.alias) and (digest := self.trusted_digest) is not None:
            return digest
        if self._may_mark(tensor):
            with LOCK:
                if self._mark(tensor):
                    digest = self.trusted_digest = _native.digest(*_extent(self.alias))
                    return digest
        return _native.digest(*_extent(self.alias))

    def _may_mark(self, tensor: Tensor) -> bool:
        """An array that was exported earlier, or an operator at work, could write past a mark."""
        return _is_marked(self.alias) or (self._owns and _holders(tensor) == _FEWEST_HOLDERS)

    _owns = True  # Its memory, unlike one from NumPy, a mapped file or shared memory.

    def _mark(self, tensor: Tensor) -> bool:
        self.trusted_digest = None
        if not _is_marked(self.alias) and self._may_mark(tensor):
            self._owns = False
            _Weight.era += 1
            with contextlib.suppress(RuntimeError):
                torch._lazy_clone(self.alias)  # The clone goes, and the mark stays.
                self._owns = True
            if _holders(tensor) != _FEWEST_HOLDERS:  # Another thread has come between.
                self.alias.data_ptr()
            _Weight.era += 1
        return _is_marked(self.alias)


_weights: weakref.WeakValueDictionary[Any, _Weight] = weakref.WeakValueDictionary()


def _weight_of(tensor: Tensor) -> _Weight:
    place = tensor.untyped_storage()._cdata, tensor.storage_offset()
    key = *place, tensor.shape, tensor.stride(), tensor.dtype
    return _weights.get(key) or _weights.setdefault(key, _Weight(tensor))


class Watch:
    """Of a graph's weights: where each lies, and the contents of those that were read.

    It is made and read by a holder of `LOCK`.
    """

    def __init__(self, weights: Sequence[Tensor]) -> None:
        self._weights = [*map(_weight_of, weights)]
        self._aliases = [weight.alias for weight in self._weights]
        self._digests: dict[int, int] = {}
        self._read_aliases: list[Tensor] = []
        self._era = -1  # In which the digests last matched.
        self._snapshot: _native.Snapshot | None = None

    def read(self, weights: Sequence[Tensor], index: int) -> Tensor:
        if index not in self._digests:
            self._read_aliases.append(self._aliases[index])
            self._digests[index] = self._weights[index].digest(weights[index])
        return borrow(weights[index])

    def renewed(self, weights: Sequence[Tensor]) -> "Watch":
        """Of the same weights, as they are now."""
        watch = Watch(weights)
        for index in self._digests:
            watch.read(weights, index)
        return watch

    def holds(self, weights: list[Tensor]) -> bool:
        era, known = self._era, self._snapshot
        if era == _Weight.era and known is not None and known.holds(weights):
            return True
        self._snapshot = None
        is_marked = self._is_marked()
        taken = snapshot(weights) if is_marked else None  # The checks after it vouch for it.
        if not all(map(Tensor.is_set_to, weights, self._aliases)):
            return False
        if any(map(operator.is_not, map(_dtype, weights), map(_dtype, self._aliases))):
            return False
        if is_marked and self._is_marked():
            self._snapshot = taken
            return True
        era = _Weight.era
        if {i: self._weights[i].digest(weights[i]) for i in self._digests} != self._digests:
            return False
        self._era = era
        return True

    def _is_marked(self) -> bool:
        return self._era == _Weight.era and all(map(_is_marked, self._read_aliases))

    def overlaps(self, tensors: Sequence[Tensor]) -> bool:
        """Whether one of those may share memory with a weight that was read."""
        others = [*map(_extent, tensors)]
        return any(
            start < other + length and other < start + count
            for start, count in map(_extent, self._read_aliases)
            for other, length in others
        )
