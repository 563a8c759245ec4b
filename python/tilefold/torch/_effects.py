"""Which values of a graph may share memory, and which calls may write it."""

from collections.abc import Iterable

from torch import Tensor

from ._graph import Graph, Node, Untraceable, leaves
from ._operations import ALLOCATING, BINARY_OPERATORS, COMPARISONS, DESCRIBING

# A piece of memory is named by the call that made it, or by one of these.
Memory = frozenset[Node | str]
_INPUTS: Memory = frozenset(["inputs"])  # The caller's tensors may overlap.
_CONSTANTS: Memory = frozenset(["constants"])
_ON_NUMBERS_TOO = {*BINARY_OPERATORS, *COMPARISONS, "neg", "getitem", "unpack", "assert"}


class Effects:
    def __init__(self, graph: Graph) -> None:
        self._calls = graph.calls
        self._places = {call: place for place, call in enumerate(graph.calls)}
        self._memory = {
            node: frozenset() if node.name in DESCRIBING else _INPUTS for node in graph.inputs
        }
        self._writes: dict[Node, Memory] = {}
        for call in graph.calls:
            self._add(call)
        if any(memory & _CONSTANTS for memory in self._writes.values()):
            raise Untraceable("it may write to a tensor that does not come from its input")
        if self._memory_of(graph.result) & _CONSTANTS:
            raise Untraceable("it may return a tensor that does not come from its input")

    def is_number(self, node: Node) -> bool:
        """Or a shape, or anything else that is surely no tensor."""
        return not self._memory[node]

    def is_written(self, node: Node, after: Node, before: Node | None = None) -> bool:
        end = None if before is None else self._places[before]
        between = self._calls[self._places[after] + 1 : end]
        return any(self._writes[call] & self._memory[node] for call in between)

    def _memory_of(self, value: object) -> Memory:
        return _union(
            self._memory[leaf] if type(leaf) is Node else _CONSTANTS
            for leaf in leaves(value)
            if isinstance(leaf, (Node, Tensor))
        )

    def _add(self, call: Node) -> None:
        arguments = self._memory_of((call.args, call.kwargs))
        written: Memory = frozenset()
        if call.name in DESCRIBING or (call.name in _ON_NUMBERS_TOO and not arguments):
            result = written
        elif call.kwargs.get("out") is not None:
            result = written = self._memory_of(call.kwargs["out"])
        elif call.in_place:
            result = written = self._memory_of(call.args[:1] or call.kwargs)
        elif call.name in ALLOCATING:
            result = frozenset([call])
        else:
            result = arguments | {call}
            written = written if call.name else arguments
        self._memory[call], self._writes[call] = result, written


def _union(sets: Iterable[Memory]) -> Memory:
    return frozenset().union(*sets)
