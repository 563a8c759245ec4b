"""Packs layers when they first run, within a model's limit on memory."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ._graph import Node, map_leaves
from ._layers import Convolution, Layer, Native

# With the library's copy, the packed weights take up to 4.5 times the model's. A small model gains
# too much from them, and loses too little, to be held to that.
_DEFAULT_FACTOR = 4.5
_LEAST_DEFAULT_BYTES = 128 << 20
_WIDEST_VECTOR = 16

# Layers with few weights see large images, on which the large tiles that need most room pay best.
_SHARE_EXPONENT = 0.75


class Budget:
    """Shares out the bytes for Winograd's weights."""

    def __init__(self) -> None:
        self._bytes_per_share = 0.0

    def divide(self, limit: int | None, packings: Iterable["Packing"]) -> None:
        layers = [each.layer for each in set(packings) if isinstance(each.layer, Convolution)]
        if limit is None:
            weights = {layer.weight.data_ptr(): layer.weight.nbytes for layer in layers}
            spare = _DEFAULT_FACTOR * sum(weights.values()) - sum(map(_copy_bytes, layers))
            limit = max(int(spare), _LEAST_DEFAULT_BYTES)
        self._bytes_per_share = limit / max(sum(map(_shares, layers)), 1)

    def allowance(self, layer: Layer) -> int:
        return int(self._bytes_per_share * _shares(layer))


def _copy_bytes(layer: Convolution) -> int:
    padded = -(-layer.channels // _WIDEST_VECTOR) * _WIDEST_VECTOR
    return 4 * layer.weight.numel() // max(layer.channels, 1) * padded


def _shares(layer: Layer) -> float:
    if not isinstance(layer, Convolution) or layer.weight.shape[2:].numel() == 1:
        return 0
    return layer.weight.numel() ** _SHARE_EXPONENT


class Packing:
    """The library's form of a layer, which all the layers that are just like it share."""

    def __init__(self, layer: Layer, budget: Budget) -> None:
        self.layer = layer
        self._budget = budget
        self._native: Native | None = None

    def native(self) -> Native:
        if self._native is None:
            with torch.no_grad():
                self._native = self.layer.pack(self._budget.allowance(self.layer))
        return self._native


def pack_lazily(layers: Iterable[Layer], budget: Budget) -> dict[Layer, Packing]:
    """A module that is called several times is packed once."""
    shared: dict[str, Packing] = {}
    return {layer: shared.setdefault(_key(layer), Packing(layer, budget)) for layer in layers}


def _key(layer: Layer) -> str:
    def of_leaf(leaf: Any) -> Any:
        if type(leaf) is Node:
            return Node, leaf in layer.calls
        return (Tensor, id(leaf)) if isinstance(leaf, Tensor) else leaf

    return repr(
        [(call.name, map_leaves(of_leaf, (call.args, call.kwargs))) for call in layer.calls]
    )
