"""Runs consecutive layers in one native call."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ... import _native
from .._host import FLOATS
from ..capture._graph import Node
from ._layers import Layer, Linear
from ._packing import Packing


class Refusal(Exception):
    """The library cannot take the sizes of a call."""


class Chain:
    def __init__(self, packings: dict[Layer, Packing], outputs: list[Node]) -> None:
        """The layers have one dtype, and `outputs` are those of their results to return."""
        results = dict.fromkeys(layer.calls[-1] for layer in packings)
        reads = (node for layer in packings for node in layer.reads if node not in results)
        self.inputs = list(dict.fromkeys(reads))
        index = {node: i for i, node in enumerate((*self.inputs, *results))}
        links = [
            (
                packing.native,
                [index[node] for node in layer.reads],
                layer.order,
                isinstance(layer, Linear),
            )
            for layer, packing in packings.items()
        ]
        kind = FLOATS[next(iter(packings)).result.dtype]
        self._packings = list(packings.values())  # So that others can share them.
        self._native = _native.Chain(len(self.inputs), links, [index[n] for n in outputs], kind)

    def run(self, *inputs: Tensor) -> Sequence[Tensor]:
        try:
            return self._native.run(inputs, torch.get_num_threads())
        except ValueError as error:
            if error.__traceback__ and error.__traceback__.tb_next:  # It is a signal handler's.
                raise
            raise Refusal(str(error)) from None
