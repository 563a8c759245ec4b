"""Removes the calls that compute nothing, but would keep a layer from being fused."""

from collections.abc import Callable

from ..capture._graph import Graph, Node, nodes_in


def tidy(graph: Graph) -> None:
    _drop_idle_dropout(graph)
    drop_unused(graph, lambda call: call.name in ("size", "shape"))


def drop_unused(graph: Graph, may_go: Callable[[Node], bool]) -> None:
    used = set(nodes_in(graph.result))
    for call in reversed(graph.calls):
        if call in used or not may_go(call):
            used.update([call, *call.inputs()])
    graph.calls = [call for call in graph.calls if call in used]


def _drop_idle_dropout(graph: Graph) -> None:
    same: dict[Node, Node] = {}
    for call in graph.calls:
        if "dropout" in call.name and call.kwargs.get("training") is False:
            source = call.args[0]
            same[call] = same.get(source, source)
    graph.calls = [call for call in graph.calls if call not in same]
    graph.replace(same)
