"""Runs consecutive layers in one native call, or in PyTorch if Tilefold refuses their inputs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _native
from ._graph import Graph, Node
from ._host import FLOATS
from ._layers import Layer, Linear
from ._layouts import restore
from ._packing import Packing


class Chain:
    def __init__(self, packings: dict[Layer, Packing], outputs: dict[Node, bool]) -> None:
        """`outputs` are the values to return, each with whether it is a result of the model."""
        self._packings = packings
        self._outputs = outputs
        self._results = [layer.calls[-1] for layer in packings]
        reads = (node for layer in packings for node in layer.reads if node not in self._results)
        self.inputs = list(dict.fromkeys(reads))
        self._natives: dict[torch.dtype, _native.Chain] = {}

    def run(self, stays_channels_last: bool, *inputs: Tensor) -> Sequence[Tensor]:
        try:
            dtype = getattr(inputs[0], "dtype", None)
            native = self._natives.get(dtype) or self._link(dtype)
            return native.run(inputs, stays_channels_last, torch.get_num_threads())
        except (TypeError, ValueError) as error:
            reason = str(error)
        if len(self._packings) == 1:
            next(iter(self._packings)).refusal = reason
            values = {self._results[0]: self._in_pytorch(*inputs)}
        else:
            values = dict(zip(self.inputs, inputs, strict=True))
            for result, single in zip(self._results, self._singles, strict=True):
                (values[result],) = single.run(True, *(values[node] for node in single.inputs))
        return [
            restore(values[node], stays_channels_last or not is_final)
            for node, is_final in self._outputs.items()
        ]

    def _link(self, dtype: torch.dtype) -> _native.Chain:
        if dtype not in FLOATS or any(layer.dtypes - {dtype} for layer in self._packings):
            raise TypeError(f"the input is {dtype}")
        index = {node: i for i, node in enumerate((*self.inputs, *self._results))}
        links = [
            (
                packing.native(),
                [index[node] for node in layer.reads],
                layer.rank,
                isinstance(layer, Linear),
            )
            for layer, packing in self._packings.items()
        ]
        outputs = [(index[node], is_final) for node, is_final in self._outputs.items()]
        self._natives[dtype] = _native.Chain(len(self.inputs), links, outputs, FLOATS[dtype])
        return self._natives[dtype]

    @functools.cached_property
    def _singles(self) -> list["Chain"]:
        pairs = self._packings.items()
        return [Chain({layer: packing}, {layer.calls[-1]: False}) for layer, packing in pairs]

    @functools.cached_property
    def _in_pytorch(self) -> Callable[..., Any]:
        (layer,) = self._packings
        return Graph(self.inputs, layer.calls, layer.calls[-1]).compile()
