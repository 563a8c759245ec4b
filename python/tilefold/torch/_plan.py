"""Turns a recorded graph into a function whose layers run on Tilefold."""

import itertools
import operator
from collections.abc import Iterator

import torch

from ._chain import Chain
from ._effects import Effects
from ._fusion import FUSIBLE, fuse
from ._graph import Graph, Node
from ._layers import Layer, Unsupported, recognise
from ._layouts import hide_layouts, restore
from ._packing import Budget, pack_lazily
from ._report import Entry
from ._tidying import tidy


class Plan:
    """Raises Untraceable if the graph cannot be rewritten safely."""

    def __init__(self, graph: Graph, budget: Budget) -> None:
        tidy(graph)
        effects = Effects(graph)
        calls = [call for call in graph.calls if not effects.is_number(call)]
        layers: list[Layer] = []
        reasons: dict[Node, str] = {}
        with torch.no_grad():
            for call in calls:
                try:
                    layers += filter(None, [recognise(call)])
                except Unsupported as reason:
                    reasons[call] = str(reason)
            reasons |= fuse(graph, layers, effects)
        hide_layouts(graph, layers, effects)

        taken = {call for layer in layers for call in layer.calls}
        self._left = [_left(call, reasons.get(call)) for call in calls if call not in taken]
        self.packings = pack_lazily(layers, budget)
        self.run = self._with_chains(graph, taken).compile()

    def entries(self) -> Iterator[Entry]:
        for layer in self.packings:
            module, operation = layer.calls[0].module, " + ".join(c.name for c in layer.calls)
            yield Entry(module, operation, layer.refusal and f"in a call, {layer.refusal}")
        yield from self._left

    def _with_chains(self, graph: Graph, taken: set[Node]) -> Graph:
        """Each layer runs where its last call did, and each run of layers is a chain."""
        ends = {layer.calls[-1]: layer for layer in self.packings}
        users = graph.users()
        remaining = [call for call in graph.calls if call in ends or call not in taken]
        steps: list[Node] = []
        results: dict[Node, Node] = {}
        for are_layers, group in itertools.groupby(remaining, ends.__contains__):
            if not are_layers:
                steps += group
                continue
            chain_call, outputs = self._chain([ends[call] for call in group], users)
            picks = {
                node: Node(operator.getitem, (chain_call, i)) for i, node in enumerate(outputs)
            }
            steps += [chain_call, *picks.values()]
            results |= picks
            for node in filter(outputs.get, outputs):  # Its only user is its `restore`.
                results |= dict.fromkeys(filter(None, users[node]), picks[node])
        chained = Graph(graph.inputs, [step for step in steps if step not in results], graph.result)
        chained.replace(results)
        return chained

    def _chain(
        self, layers: list[Layer], users: dict[Node, list[Node | None]]
    ) -> tuple[Node, dict[Node, bool]]:
        """Its call, and the values that it returns, each with whether it needs no `restore`."""
        inside = {call for layer in layers for call in layer.calls}
        outputs: dict[Node, bool] = {}
        stays_channels_last = []
        for value in (layer.calls[-1] for layer in layers):
            match users[value]:
                case [Node() as user] if user.function is restore:
                    outputs[value] = True
                    stays_channels_last.append(user.args[1])
                case others if not inside.issuperset(others):
                    outputs[value] = False
        chain = Chain({layer: self.packings[layer] for layer in layers}, outputs)
        stays = min(stays_channels_last, key=bool, default=False)
        return Node(chain.run, (stays, *chain.inputs)), outputs


def _left(call: Node, reason: str | None) -> Entry:
    general = "it follows no layer" if call.name in FUSIBLE else "Tilefold has no such operation"
    return Entry(call.module, call.name or str(call.function), reason or general)
