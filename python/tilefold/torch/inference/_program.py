"""Runs a graph on a plan that was made for its weights as they are now."""

import dataclasses
import functools
import logging
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from ..capture._dynamo import LOCK
from ..capture._graph import Graph, Unfit
from ..capture._translation import example_of
from ..training._functional import STAND_INS
from ._effects import Effects
from ._farewell import Farewell
from ._packing import Budget
from ._plan import Plan
from ._report import Entry, Report
from ._tidying import tidy
from ._weights import Watch

# After these, weights are not packed until they have stayed the same for one call.
_MOST_CHANGES_IN_A_ROW = 2

log = logging.getLogger("tilefold.torch")
_kind = operator.attrgetter("dtype", "requires_grad")


class Outdated(Exception):
    """A weight's shape, layout, dtype or need of a gradient is no longer what was captured."""


@dataclasses.dataclass
class _Binding:
    """What is known of one set of weights."""

    watch: Watch
    plan: Plan | None
    farewells: list[Farewell]  # They remove this when a weight goes.


class Program:
    """The weights are among a graph's inputs, so one graph may serve many modules of a class.

    Raises Unfit if the graph cannot be rewritten safely.
    """

    def __init__(self, graph: Graph, budget: Budget) -> None:
        tidy(graph)
        self._graph = graph
        self._budget = budget
        self.writes_inputs = Effects(graph).writes_inputs
        if any(not node.is_number and node.example is None for node in graph.inputs):
            raise Unfit("it has a tensor that is not a plain one on the CPU")
        weights = [graph.inputs[index] for index in graph.weights]
        kinds = [(node.example and node.example.dtype, node.requires_grad) for node in weights]
        shared = {kind: kind for kind in kinds}  # Or each would miss the cache at each call.
        self._kinds = [shared[kind] for kind in kinds]
        self._bindings: dict[int, _Binding] = {}
        self._last_key = 0
        self._changes_in_a_row = 0
        self.entries: list[Entry] = []  # Of the last call.

    def run(self, inputs: Sequence[Any]) -> Any:
        """Raises Outdated before it has done anything, and Refusal at any point."""
        weights = [*map(inputs.__getitem__, self._graph.weights)]
        if [*map(_kind, weights)] != self._kinds:
            raise Outdated
        binding = self._bindings.get(_key(weights) if len(self._bindings) > 1 else self._last_key)
        if binding is not None and binding.plan is not None and binding.watch.holds(weights):
            self._changes_in_a_row = 0
        else:
            with LOCK:
                binding = self._bind(weights)
        if binding.plan is None or (self.writes_inputs and self._may_write(binding, inputs)):
            self.entries = [Entry("", "forward", "its weights change at each call")]
            return self._unpacked(*inputs)
        self.entries = binding.plan.entries
        return binding.plan.run(*inputs)

    def _bind(self, weights: list[Tensor]) -> _Binding:
        """For a holder of `LOCK`."""
        key = self._last_key = _key(weights)
        known = self._bindings.get(key)  # It keeps its packings alive for the next plan.
        is_unchanged = known is not None and known.watch.holds(weights)
        if known is not None and is_unchanged and known.plan is not None:
            return known
        examples = [self._graph.inputs[index].example for index in self._graph.weights]
        if list(map(example_of, weights)) != examples:
            raise Outdated
        self._changes_in_a_row += known is not None and not is_unchanged

        watch, plan = Watch(weights), None
        if is_unchanged or self._changes_in_a_row <= _MOST_CHANGES_IN_A_ROW:
            plan = Plan(self._graph, functools.partial(watch.read, weights), self._budget)
            log.info("%s", Report(plan.entries))
        elif known is not None:
            watch = known.watch.renewed(weights)
        forget = functools.partial(_forget, weakref.ref(self), key)
        farewells = [Farewell(weight, forget) for weight in weights]
        binding = self._bindings[key] = _Binding(watch, plan, farewells)
        return binding

    def _may_write(self, binding: _Binding, inputs: Sequence[Any]) -> bool:
        """To a packed weight, by way of an input."""
        weights = set(self._graph.weights)
        others = [x for i, x in enumerate(inputs) if isinstance(x, Tensor) and i not in weights]
        return binding.watch.overlaps(others)

    @functools.cached_property
    def _unpacked(self) -> Callable[..., Any]:
        return with_stand_ins(self._graph)


def _key(weights: list[Tensor]) -> int:
    """Two sets may share one, since a binding's watch tells them apart."""
    return hash(tuple(map(id, weights)))


def _forget(owner: "weakref.ref[Program]", key: int, _: object) -> None:
    if (program := owner()) is not None and program._bindings.pop(key, None) is not None:
        program._changes_in_a_row += 1


def with_stand_ins(graph: Graph) -> Callable[..., Any]:
    """The graph as it stands. It has gradients, and its layers read their weights at each call."""
    graph = graph.copy()
    for call in graph.calls:
        call.function = STAND_INS.get(call.function, call.function)
    return graph.compile()
