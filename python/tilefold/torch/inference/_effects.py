"""Which values of a graph may share memory, and which calls may write it."""

import math
from collections.abc import Iterable

from ..capture._graph import Graph, Node, Unfit, nodes_in
from ..capture._operations import (
    ALLOCATING,
    CASTING,
    RESTRIDING,
    VIEWING,
    may_write_to_any_argument,
)

OURS = "tilefold"  # The name of the calls that run a network. They make new tensors.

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

    def is_written(self, node: Node, after: Node) -> bool:
        start = self._places[after] + 1
        return any(self._last_writes.get(piece, -1) >= start for piece in self.memory[node])

    def unseen_writes(self, graph: Graph) -> set[Node]:
        """The calls in place that could as well make a new tensor, since no alias is read later."""
        last_uses: dict[Node, float] = {}
        for place, call in enumerate(graph.calls):
            last_uses |= dict.fromkeys(call.inputs(), place)
        last_uses |= dict.fromkeys(nodes_in(graph.result), math.inf)
        needed_until: dict[Node | str, float] = dict.fromkeys(_INPUTS | _WEIGHTS, math.inf)
        unseen = set()
        for place, call in enumerate(graph.calls):
            memory = self.memory[call]
            if call.in_place and call.example and call.example.is_dense and call.args:
                operands = [node for node in call.inputs() if node is not call.args[0]]
                is_spent = all(needed_until[piece] <= place for piece in memory)
                if is_spent and not memory & self.memory_of(operands):
                    unseen.add(call)
            is_known = call.in_place or call.name in ALLOCATING or call.name in VIEWING
            until = last_uses.get(call, place) if is_known else math.inf
            for piece in memory:
                needed_until[piece] = max(needed_until.get(piece, place), until)
        return unseen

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
            result = frozenset([call]) if allocates(call) else arguments | {call}
        if may_write_to_any_argument(call.function, call.name, call.kwargs):
            written = arguments
        self.memory[call] = result
        self._last_writes |= dict.fromkeys(written, len(self._writes))
        self._writes.append(written)


def allocates(call: Node) -> bool:
    """Whether its result is surely a new tensor, unless it works in place."""
    if call.name in CASTING:
        before, after = call.args[0].example, call.example
        return before is not None and after is not None and before.dtype is not after.dtype
    return call.name in ALLOCATING or call.name == OURS


def _switches_autocast_on(call: Node) -> bool:
    if call.name == "enter_autocast":
        return call.args[0] == "cpu" and call.args[2:3] != (False,)
    return call.name.startswith("set_autocast")


def _union(sets: Iterable[Memory]) -> Memory:
    return frozenset().union(*sets)
