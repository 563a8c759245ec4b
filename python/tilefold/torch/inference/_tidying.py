"""Simplifies a graph, so that more of it can be one network."""

from ..capture._graph import Graph, Node, map_leaves
from ..lowering._rules import RULES


def tidy(graph: Graph) -> None:
    """Drops the calls that do nothing. What a call has changed in place is read as its result."""
    later: dict[Node, Node] = {}  # Each has the very same tensor as its key.

    def latest(leaf: object) -> object:
        while type(leaf) is Node and leaf in later:
            leaf = later[leaf]
        return leaf

    calls = []
    for call in graph.calls:
        if not later.keys().isdisjoint(call.inputs()):
            call.args, call.kwargs = map_leaves(latest, (call.args, call.kwargs))
        if _is_idle_dropout(call):
            later[call] = call.args[0]
        elif call.name != "log_api_usage_once":
            calls.append(call)
            if call.in_place and call.example and call.name in RULES and call.args:
                later[call.args[0]] = call
    graph.calls, graph.result = calls, map_leaves(latest, graph.result)


def _is_idle_dropout(call: Node) -> bool:
    is_off = call.kwargs.get("training") is False or call.args[2:] == (False,)
    return "dropout" in call.name and call.name != "native_dropout" and is_off
