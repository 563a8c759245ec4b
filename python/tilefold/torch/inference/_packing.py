"""Packs layers, within a model's limit on memory."""

import dataclasses
import math
import weakref
from collections.abc import Iterable
from typing import Any

from torch import Tensor

from .._host import is_ordinary
from ..capture._graph import map_leaves
from ._layers import Convolution, Layer, Native
from ._weights import fingerprint

# With the library's copy, the packed weights take up to 4.5 times the model's. A small model gains
# too much from them, and loses too little, to be held to that.
_DEFAULT_FACTOR = 4.5
_LEAST_DEFAULT_BYTES = 128 << 20
_WIDEST_VECTOR = 16

# Layers with few weights see large images, on which the large tiles that need most room pay best.
_SHARE_EXPONENT = 0.75


@dataclasses.dataclass(frozen=True)
class Budget:
    """Shares out the bytes for Winograd's weights."""

    bytes_per_share: float
    limit: float = math.inf

    @classmethod
    def divide(cls, limit: int | None, tensors: Iterable[Tensor]) -> "Budget":
        """Among all of a model's tensors that could be a layer's weights."""
        weights = [tensor for tensor in set(tensors) if is_ordinary(tensor) and tensor.dim() > 1]
        if limit is None:
            spare = sum(_DEFAULT_FACTOR * each.nbytes - _copy_bytes(each) for each in weights)
            limit = max(int(spare), _LEAST_DEFAULT_BYTES)
        return cls(limit / max(math.fsum(map(_shares, weights)), 1), limit)

    def allowances(self, layers: Iterable[Layer]) -> dict[Layer, tuple[Any, int]]:
        """Each layer's description and bytes. Some weights are computed, or packed in two ways."""
        keys = {layer: _describe(layer) for layer in layers}
        shares = {
            key: _shares(layer.weight) if isinstance(layer, Convolution) else 0
            for layer, key in keys.items()
        }
        rate = min(self.bytes_per_share, self.limit / max(math.fsum(shares.values()), 1))
        return {layer: (key, int(rate * shares[key])) for layer, key in keys.items()}


def _copy_bytes(weight: Tensor) -> int:
    padded = -(-len(weight) // _WIDEST_VECTOR) * _WIDEST_VECTOR
    return 4 * weight.shape[1:].numel() * padded


def _shares(weight: Tensor) -> float:
    return 0 if weight.shape[2:].numel() == 1 else weight.numel() ** _SHARE_EXPONENT


def _describe(layer: Layer) -> str:
    def of_leaf(leaf: Any) -> Any:
        return fingerprint(leaf) if isinstance(leaf, Tensor) else leaf

    return repr((type(layer), map_leaves(of_leaf, layer.contents())))


@dataclasses.dataclass
class Packing:
    """The library's form of a layer, which all the layers that are just like it share."""

    native: Native


_packings: weakref.WeakValueDictionary[Any, Packing] = weakref.WeakValueDictionary()


def pack(layers: Iterable[Layer], budget: Budget) -> dict[Layer, Packing | str]:
    """Each one's packing, or why the library refuses it.

    A model's graphs share their packings, and a changed weight leaves those of the others alone.
    """
    packings: dict[Layer, Packing | str] = {}
    for layer, (key, size) in budget.allowances(layers).items():
        try:
            packing = _packings.get((key, size)) or Packing(layer.pack(size))
        except ValueError as error:
            packings[layer] = str(error)
        else:
            packings[layer] = _packings[key, size] = packing
    return packings
