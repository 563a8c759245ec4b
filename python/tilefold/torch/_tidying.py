"""Removes the calls that compute nothing, but would keep a layer from being fused."""

from ._graph import Graph, Node
from ._operations import DESCRIBING


def tidy(graph: Graph) -> None:
    _drop_idle_dropout(graph)
    _drop_assertions_of_rank(graph)
    _drop_unused_sizes(graph)


def _drop_idle_dropout(graph: Graph) -> None:
    same: dict[Node, Node] = {}
    for call in graph.calls:
        if "dropout" in call.name and call.kwargs.get("training") is False:
            source = call.args[0]
            if type(source) is Node:
                same[call] = same.get(source, source)
    graph.calls = [call for call in graph.calls if call not in same]
    graph.replace(same)


def _drop_assertions_of_rank(graph: Graph) -> None:
    """timm's batch norm has one. Those on the caller's own tensors stay."""

    def only_source(node: Node, *names: str) -> Node | None:
        sources = node.inputs()
        return sources[0] if node.name in names and len(sources) == 1 else None

    def is_on_rank(call: Node) -> bool:
        condition = only_source(call, "assert")
        rank = condition and only_source(condition, "eq")
        tensor = rank and only_source(rank, "ndim", "dim")
        return tensor is not None and tensor not in graph.inputs

    graph.calls = [call for call in graph.calls if not is_on_rank(call)]


def _drop_unused_sizes(graph: Graph) -> None:
    users = graph.users()
    unused: set[Node] = set()
    for call in reversed(graph.calls):
        is_pure = call.name in (*DESCRIBING, "eq") and not call.in_place and not call.kwargs
        if is_pure and unused.issuperset(users[call]):
            unused.add(call)
    graph.calls = [call for call in graph.calls if call not in unused]
