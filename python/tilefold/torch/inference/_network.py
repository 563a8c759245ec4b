"""Builds the network of an island, and runs it on PyTorch's tensors."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ... import _native
from ..._network import Network
from ..._types import Algorithm
from ..._value import Value, value_number
from ..capture._graph import Node
from ..lowering._builder import Builder, Extent
from ..lowering._rules import translate
from ._constants import Constants
from ._islands import Island
from ._layouts import Layout
from ._report import Entry

_BYTE = torch.zeros(1, 1, dtype=torch.uint8, device="cpu")


class Refusal(Exception):
    """The library cannot take the sizes of a call."""


def as_extents(number: int) -> Tensor:
    """A network takes only tensors, so a number comes as the difference of this one's extents."""
    return _BYTE.expand(max(number, 0) + 1, max(-number, 0) + 1)


class NetworkBuilder(Builder):
    """The network is of no use if there are `refusals`, which give the library's reasons."""

    def __init__(self, island: Island, constants: Constants, algorithm: Algorithm) -> None:
        super().__init__(Network(), constants, algorithm)
        self.inputs: list[Node] = []
        self.refusals: dict[Node, str] = {}
        self._compute = constants.compute
        for call in island.calls:
            self.net.label(call.module)
            try:
                self._values[call] = translate(self, call)
            except (TypeError, ValueError) as error:
                self.refusals[call] = str(error)
        if not self.refusals:
            for call in island.outputs:
                self.net.output(self._values[call])
            self.entries = [
                (value_number(self._values[call]), Entry(call.module, call.name))
                for call in island.calls
            ]

    def _read(self, constant: Node) -> Tensor:
        return self._compute(constant)

    def _take_tensor(self, node: Node) -> Value:
        value = self.net.input(self.rank(node), self.example(node).dtype)
        self.inputs.append(node)
        return value

    def _take_number(self, node: Node) -> Extent:
        extents = self.net.input(2, "uint8")
        self.inputs.append(node)
        return extents.extent(0) - extents.extent(1)


class IslandNetwork:
    def __init__(self, builder: NetworkBuilder, layouts: Sequence[Layout]) -> None:
        self.network = builder.net
        self._entries = builder.entries
        likes = [(torch.empty(0, dtype=dtype, device="cpu"), order) for dtype, order in layouts]
        self._native = _native.TorchNetwork(self.network._native, likes)

    def run(self, *inputs: Tensor) -> Sequence[Tensor]:
        try:
            return self._native.run(inputs, torch.get_num_threads())
        except ValueError as error:
            if error.__traceback__ and error.__traceback__.tb_next:  # It is a signal handler's.
                raise
            raise Refusal(str(error)) from None

    def entries(self) -> Iterator[Entry]:
        """One for each step of the last call, and for each call that needed no step."""
        steps = reversed([*enumerate(self._native.last_steps())])
        places = {node: place for place, (_, _, _, nodes, _) in steps for node in nodes}
        groups: dict[int, list[Entry]] = {}
        for index, (node, entry) in enumerate(self._entries):
            groups.setdefault(places.pop(node, ~index), []).append(entry)
        for group in groups.values():
            yield Entry(group[0].module, " + ".join(entry.operation for entry in group))
