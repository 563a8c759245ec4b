"""Which values of a graph may share memory, and which calls may write it."""

from collections.abc import Iterable

from ..capture._graph import Graph, Node, Unfit, nodes_in
from ..capture._operations import ALLOCATING, RESTRIDING, may_write_to_any_argument

# A piece of memory is named by the call that made it, or by one of these.
Memory = frozenset[Node | str]
_INPUTS: Memory = frozenset(["inputs"])  # The caller's tensors may overlap.
_WEIGHTS: Memory = frozenset(["weights"])


class Effects:
    """Raises Unfit if the graph writes to a weight, changes a tensor's strides or autocasts."""

    def __init__(self, graph: Graph) -> None:
        self._places = {call: place for place, call in enumerate(graph.calls)}
        self.memory = {node: frozenset() if node.is_number else _INPUTS for node in graph.inputs}
        self.memory |= {graph.inputs[index]: _WEIGHTS for index in graph.weights}
        self._last_writes: dict[Node | str, int] = {}
        self._writes: list[Memory] = []
        for call in graph.calls:
            self._add(call)
        if _WEIGHTS & self._last_writes.keys():
            raise Unfit("it may write to a tensor of the model's")
        self.writes_inputs = bool(_INPUTS & self._last_writes.keys())

    def is_number(self, node: Node) -> bool:
        """Or a shape, or anything else that is surely no tensor."""
        return not self.memory[node]

    def writes(self, call: Node) -> bool:
        return bool(self._writes[self._places[call]])

    def is_written(self, node: Node, after: Node, before: Node | None = None) -> bool:
        start, memory = self._places[after] + 1, self.memory[node]
        if before is None:
            return any(self._last_writes.get(piece, -1) >= start for piece in memory)
        return any(written & memory for written in self._writes[start : self._places[before]])

    def memory_of(self, value: object) -> Memory:
        return _union(self.memory[node] for node in nodes_in(value))

    def _add(self, call: Node) -> None:
        if call.in_place and call.name in RESTRIDING:
            raise Unfit(f"it calls {call.name}_, which changes a tensor's strides")
        if _switches_autocast_on(call):
            raise Unfit("it switches autocast on")
        arguments = self.memory_of((call.args, call.kwargs))
        written: Memory = frozenset()
        if call.is_number or (call.name == "getitem" and not arguments):
            result = written
        elif call.kwargs.get("out") is not None:
            result = written = self.memory_of(call.kwargs["out"])
        elif call.in_place:
            result = written = self.memory_of(call.args[:1] or call.kwargs)
        else:
            result = frozenset([call]) if call.name in ALLOCATING else arguments | {call}
        if may_write_to_any_argument(call.function, call.name, call.kwargs):
            written = arguments
        self.memory[call] = result
        self._last_writes |= dict.fromkeys(written, len(self._writes))
        self._writes.append(written)


def _switches_autocast_on(call: Node) -> bool:
    if call.name == "enter_autocast":
        return call.args[0] == "cpu" and call.args[2:3] != (False,)
    return call.name.startswith("set_autocast")


def _union(sets: Iterable[Memory]) -> Memory:
    return frozenset().union(*sets)
