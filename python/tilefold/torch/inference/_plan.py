"""Turns a graph and its weights into a function that calls networks, and PyTorch for the rest."""

import operator
from collections.abc import Callable

import torch
from torch import Tensor

from ..._types import Algorithm
from ..capture._graph import Graph, Node
from ..lowering._builder import Unsupported, require
from ..lowering._rearranging import PARTS
from ..lowering._rules import rehearse
from ._constants import Constants
from ._effects import OURS, Effects
from ._islands import Island, Partition
from ._layouts import channels_last_values, choose_layouts
from ._network import IslandNetwork, NetworkBuilder, as_extents
from ._report import Entry


class Plan:
    """`run` takes the graph's inputs. It keeps no weight, but is only for those that were read."""

    def __init__(self, graph: Graph, read: Callable[[int], Tensor], algorithm: Algorithm) -> None:
        graph = graph.copy()
        effects = Effects(graph)
        constants = Constants(graph, effects, read)
        partition = _partition(graph, effects, constants)
        with torch.no_grad():
            steps, builders = _build(partition, constants, algorithm)
        self._left = [
            Entry(call.module, call.name or str(call.function), partition.reasons[call])
            for call in steps
            if isinstance(call, Node) and call in partition.reasons
        ]

        movable = {node for island in builders for node in channels_last_values(island)}
        runs = {island: Node(name=OURS) for island in builders}
        graph.calls = []
        for step in steps:
            if isinstance(step, Island):
                graph.calls += _calls(step, builders[step].inputs, runs[step])
            else:
                graph.calls.append(step)
        layouts = choose_layouts(graph, movable)
        self.networks = []
        for island, run in runs.items():
            network = IslandNetwork(builders[island], [layouts[node] for node in island.outputs])
            run.function = network.run
            self.networks.append(network)
        self.run = graph.compile()

    def entries(self) -> list[Entry]:
        return [*(entry for each in self.networks for entry in each.entries()), *self._left]


def _partition(graph: Graph, effects: Effects, constants: Constants) -> Partition:
    partition = Partition(graph, effects, constants)
    unseen = effects.unseen_writes(graph)
    for call in graph.calls:
        if effects.is_number(call) or call in constants:
            continue
        try:
            require(call.name not in PARTS, "the caller or PyTorch gets a part of it")
            reads = rehearse(call, constants)
            require(call in unseen or not effects.writes(call), "its write may be seen")
        except Unsupported as reason:
            partition.reasons[call] = str(reason)
        else:
            partition.reads[call] = reads
    return partition


def _build(
    partition: Partition, constants: Constants, algorithm: Algorithm
) -> tuple[list[Node | Island], dict[Island, NetworkBuilder]]:
    """It starts again without the calls that the library refuses."""
    while True:
        steps = partition.steps()
        islands = (step for step in steps if isinstance(step, Island))
        builders = {island: NetworkBuilder(island, constants, algorithm) for island in islands}
        refusals = {call: why for each in builders.values() for call, why in each.refusals.items()}
        if not refusals:
            return steps, builders
        partition.leave(refusals)
        builders.clear()


def _calls(island: Island, inputs: list[Node], run: Node) -> list[Node]:
    """Those that stand for an island. Each of its outputs now picks one result of `run`."""
    numbers = {node: Node(as_extents, (node,), name=OURS) for node in inputs if node.is_number}
    run.args = tuple(numbers.get(node, node) for node in inputs)
    for index, call in enumerate(island.outputs):
        call.function, call.args, call.kwargs = operator.getitem, (run, index), {}
        call.name, call.in_place = OURS, False
    return [*numbers.values(), run, *island.outputs]
