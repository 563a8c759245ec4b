"""Turns a graph and its weights into a function whose layers run on Tilefold."""

import itertools
import operator
from collections.abc import Callable

import torch
from torch import Tensor

from ..capture._graph import Graph, Node
from ._chain import Chain
from ._constants import Constants
from ._effects import Effects
from ._fusion import FUSIBLE, fuse
from ._layers import Layer, Unsupported, recognise
from ._layouts import choose_layouts
from ._packing import Budget, Packing, pack
from ._report import Entry
from ._tidying import drop_unused


class Plan:
    """`run` takes the graph's inputs. It keeps no weight, but is only for those that were read."""

    def __init__(self, graph: Graph, read: Callable[[int], Tensor], budget: Budget) -> None:
        graph = graph.copy()
        effects = Effects(graph)
        constants = Constants(graph, effects, read)
        calls = [c for c in graph.calls if not effects.is_number(c) and c not in constants]
        reasons: dict[Node, str] = {}
        with torch.no_grad():
            layers = _recognise(calls, constants, reasons)
            reasons |= fuse(graph, layers, effects, constants)
            outcomes = pack(layers, budget)
        packings = {layer: each for layer, each in outcomes.items() if isinstance(each, Packing)}
        reasons |= {layer.calls[0]: why for layer, why in outcomes.items() if isinstance(why, str)}

        taken = {call for layer in packings for call in layer.calls}
        self.has_layers = bool(packings)
        self.entries = [*map(_taken, packings)]
        self.entries += [_left(call, reasons.get(call)) for call in calls if call not in taken]

        choose_layouts(graph, list(packings), effects)
        graph = _with_chains(graph, packings, taken, constants)
        self.run = graph.compile()


def _recognise(calls: list[Node], constants: Constants, reasons: dict[Node, str]) -> list[Layer]:
    layers: list[Layer] = []
    for call in calls:
        try:
            layers += filter(None, [recognise(call, constants)])
        except Unsupported as reason:
            reasons[call] = str(reason)
    return layers


def _with_chains(
    graph: Graph, packings: dict[Layer, Packing], taken: set[Node], constants: Constants
) -> Graph:
    """Each layer runs where its last call did, and each run of layers is a chain."""
    ends = {layer.calls[-1]: layer for layer in packings}
    for end, layer in ends.items():
        end.args, end.kwargs = tuple(layer.reads), {}
    graph.calls = [call for call in graph.calls if call in ends or call not in taken]
    drop_unused(graph, constants.__contains__)
    users = graph.users()

    def dtype_of_layer(call: Node) -> torch.dtype | None:
        return ends[call].result.dtype if call in ends else None

    steps: list[Node] = []
    picks: dict[Node, Node] = {}
    for dtype, run in itertools.groupby(graph.calls, dtype_of_layer):
        if dtype is None:
            steps += run
            continue
        group = dict.fromkeys(run)
        outputs = [end for end in group if any(user not in group for user in users[end])]
        chain = Chain({ends[end]: packings[ends[end]] for end in group}, outputs)
        steps.append(call := Node(chain.run, tuple(chain.inputs)))
        for index, end in enumerate(outputs):
            steps.append(picks.setdefault(end, Node(operator.getitem, (call, index))))
    chained = Graph(graph.inputs, steps, graph.result)
    chained.replace(picks)
    return chained


def _taken(layer: Layer) -> Entry:
    return Entry(layer.calls[0].module, " + ".join(call.name for call in layer.calls))


def _left(call: Node, reason: str | None) -> Entry:
    general = "it follows no layer" if call.name in FUSIBLE else "Tilefold has no such operation"
    return Entry(call.module, call.name or str(call.function), reason or general)
