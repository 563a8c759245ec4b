"""Finds the values of a graph that depend on its weights alone, and computes those asked for."""

import dataclasses
from collections.abc import Callable
from typing import Any

from torch import Tensor

from ..capture._graph import Graph, Node, map_leaves
from ..capture._operations import ALLOCATING, VIEWING
from ._effects import Effects


class Constants:
    def __init__(self, graph: Graph, effects: Effects, read: Callable[[int], Tensor]) -> None:
        """`read` gives a weight by its place among the graph's weights."""
        self._read = read
        self._indices = {graph.inputs[each]: index for index, each in enumerate(graph.weights)}
        self._values: dict[Node, Any] = {}
        self._places = dict.fromkeys(self._indices, -1)
        for place, call in enumerate(graph.calls):
            if (
                (call.name in ALLOCATING or call.name in VIEWING)  # None of those is random.
                and all(node in self for node in call.inputs())
                and not effects.writes(call)
                and not effects.is_written(call, after=call)
            ):
                self._places[call] = place

    def __contains__(self, node: Node) -> bool:
        return node in self._places

    def bind(self, call: Node) -> Node:
        """A copy of the call, with values in place of the constants among its arguments."""
        needed: set[Node] = set()
        pending = [node for node in call.inputs() if node in self]
        while pending:
            if (node := pending.pop()) not in needed and node not in self._values:
                needed.add(node)
                pending += node.inputs()
        for node in sorted(needed, key=self._places.__getitem__):
            self._values[node] = self._compute(node)
        args, kwargs = self._arguments(call)
        return dataclasses.replace(call, args=args, kwargs=kwargs)

    def _compute(self, node: Node) -> Any:
        if node.function is None:
            return self._read(self._indices[node])
        args, kwargs = self._arguments(node)
        return node.function(*args, **kwargs)

    def _arguments(self, call: Node) -> Any:
        return map_leaves(
            lambda leaf: self._values.get(leaf, leaf) if type(leaf) is Node else leaf,
            (call.args, call.kwargs),
        )
