"""Finds the values of a graph that depend on its weights alone, and computes those asked for."""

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
        self._places = dict.fromkeys(self._indices, -1)
        for place, call in enumerate(graph.calls):
            if (
                (call.name in ALLOCATING or call.name in VIEWING)  # None of those is random.
                and all(node in self for node in call.inputs())
                and not effects.writes(call)
                and not effects.is_written(call, after=call)
            ):
                self._places[call] = place

    def __contains__(self, node: object) -> bool:
        return node in self._places

    def compute(self, constant: Node) -> Any:
        """It keeps nothing, since all the computed weights of a model would be a second copy."""
        needed, pending = {constant}, [constant]
        while pending:
            new = set(pending.pop().inputs()) - needed
            needed |= new
            pending += new
        values: dict[Node, Any] = {}
        for node in sorted(needed, key=self._places.__getitem__):
            args, kwargs = map_leaves(
                lambda leaf: values[leaf] if type(leaf) is Node else leaf, (node.args, node.kwargs)
            )
            function = node.function
            values[node] = (
                function(*args, **kwargs) if function else self._read(self._indices[node])
            )
        return values[constant]
