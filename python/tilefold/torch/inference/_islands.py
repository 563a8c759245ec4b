"""Gathers the calls that networks can take into few islands, each of which is one native call."""

import dataclasses
from collections import Counter
from collections.abc import Iterator

from ... import _native
from ..capture._graph import Graph, Node, nodes_in
from ..capture._operations import ALLOCATING, VIEWING
from ..lowering._layers import PRODUCTS, SPATIAL
from ..lowering._rearranging import PARTS, SPARSE_VIEWS
from ._constants import Constants
from ._effects import Effects, allocates

_MOST_CALLS = 5000  # A call takes a few nodes, so this keeps a network well under its limit.

# An island pays for its call and its plans if it has a layer, or saves two passes over memory.
_LEAST_WORTH = 3
_WORTH = dict.fromkeys([*SPATIAL, "linear"], _LEAST_WORTH) | dict.fromkeys(PRODUCTS, 2)


@dataclasses.dataclass(eq=False)
class Island:
    calls: dict[Node, None] = dataclasses.field(default_factory=dict)  # An ordered set.
    outputs: list[Node] = dataclasses.field(default_factory=list)  # Those that others read.


class Partition:
    """`reads` has the calls that networks take, and `reasons` says why others are left."""

    def __init__(self, graph: Graph, effects: Effects, constants: Constants) -> None:
        self.reads: dict[Node, list[Node]] = {}
        self.reasons: dict[Node, str] = {}
        self._graph = graph
        self._effects = effects
        self._constants = constants
        self._starts: set[Node] = set()  # The calls that must start an island.

    def leave(self, reasons: dict[Node, str]) -> None:
        self.reasons |= reasons
        self.reads = {call: reads for call, reads in self.reads.items() if call not in reasons}

    def steps(self) -> list[Node | Island]:
        """The islands and PyTorch's calls, in the order in which they are to run."""
        while True:
            steps = list(self._schedule(self._needed_calls()))
            islands = self._with_outputs(steps)
            starts = {call for each in islands for call in each.outputs[_native.MAX_OUTPUTS :][:1]}
            reasons = dict(pair for island in islands for pair in _misfits(island))
            if not reasons and not starts:
                return steps
            self._starts |= starts
            self.leave(reasons)

    def _inputs(self, call: Node) -> list[Node]:
        return self.reads[call] if call in self.reads else call.inputs()

    def _needed_calls(self) -> list[Node]:
        used = set(nodes_in(self._graph.result))
        for call in reversed(self._graph.calls):
            may_go = call in self.reads or call in self._constants or call.name in PARTS
            if call in used or not (may_go or self._is_arithmetic(call)):
                used.update([call, *self._inputs(call)])
        return [call for call in self._graph.calls if call in used]

    def _is_arithmetic(self, call: Node) -> bool:
        return self._effects.is_number(call) and call.name not in ("", "item")

    def _may_wait(self, call: Node) -> bool:
        """Whether it has no effect but its result or an error, and draws no random number."""
        is_known = call.name in ALLOCATING or call.name in VIEWING or self._is_arithmetic(call)
        is_check = call.name.startswith(("assert", "check"))
        return (is_known or is_check) and not self._effects.writes(call)

    def _may_hurry(self, call: Node) -> bool:
        """Whether it only makes a tensor. It may be random, since such calls keep their order."""
        return bool(call.name and call.example) and not self._effects.writes(call)

    def _schedule(self, calls: list[Node]) -> Iterator[Node | Island]:
        """A call of PyTorch's goes before the open island if it can, and otherwise after it."""
        island, inputs, later = Island(), set[Node](), dict[Node, None]()
        for call in calls:
            reads, is_taken = self._inputs(call), call in self.reads
            if is_taken:
                new = {node for node in reads if node not in island.calls and node not in inputs}
                is_full = len(inputs) + len(new) > _native.MAX_INPUTS
                is_full |= len(island.calls) == _MOST_CALLS or call in self._starts
                closes = is_full or not later.keys().isdisjoint(reads)
            else:
                follows = any(node in island.calls or node in later for node in reads)
                closes = not (self._may_wait(call) or (self._may_hurry(call) and not follows))
            if closes and island.calls:
                yield island
                yield from later
                island, inputs, later = Island(), set(), {}
            if is_taken:
                inputs.update(node for node in reads if node not in island.calls)
                island.calls[call] = None
            elif follows and not closes:
                later[call] = None
            else:
                yield call
        if island.calls:
            yield island
            yield from later

    def _with_outputs(self, steps: list[Node | Island]) -> list[Island]:
        shared = set(nodes_in(self._graph.result))
        for step in steps:
            calls = step.calls if isinstance(step, Island) else {step: None}
            shared.update(node for c in calls for node in self._inputs(c) if node not in calls)
        islands = [step for step in steps if isinstance(step, Island)]
        for island in islands:
            island.outputs = [call for call in island.calls if call in shared]
        return islands


def _misfits(island: Island) -> Iterator[tuple[Node, str]]:
    """The calls that PyTorch must run after all, and why."""
    if sum(_WORTH.get(call.name, not _is_view(call)) for call in island.calls) < _LEAST_WORTH:
        yield from ((call, "it is far from any layer") for call in island.calls)
        return
    # An output is a new dense tensor, so it can stand for a view only where nothing could tell.
    origins = {call: _origin(call, island) for call in island.outputs}
    sharers = Counter(root for root, _ in origins.values())
    for call, (root, is_dense) in origins.items():
        if call is not root and not (is_dense and root in island.calls and sharers[root] == 1):
            yield call, "it is a view that the caller or PyTorch gets"


def _is_view(call: Node) -> bool:
    """Whether its result may share memory with its input."""
    return call.name in VIEWING and not allocates(call)


def _base(view: Node) -> Node:
    source: Node = view.args[0]
    return source.args[0] if source.name in PARTS else source


def _origin(call: Node, island: Island) -> tuple[Node, bool]:
    """The value whose memory it may share, and whether it is dense at every size."""
    names = []
    is_dense = call.example is not None and call.example.is_dense
    while call in island.calls and _is_view(call):
        names.append(call.name)
        call = _base(call)
    last = next((name for name in names if name == "contiguous" or name in SPARSE_VIEWS), "")
    return call, is_dense and last not in SPARSE_VIEWS
