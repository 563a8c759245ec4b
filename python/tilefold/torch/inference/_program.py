"""Runs a graph on a plan that was made for its weights as they are now."""

import dataclasses
import functools
import logging
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..._types import Algorithm
from ..capture._dynamo import LOCK
from ..capture._graph import Graph, Unfit
from ..capture._translation import example_of
from ..training._functional import STAND_INS
from ._effects import Effects
from ._farewell import Farewell
from ._plan import Plan
from ._report import Entry, Report
from ._tidying import tidy
from ._weights import Watch

# After these, weights are not packed until they have stayed the same for one call.
_MOST_CHANGES_IN_A_ROW = 2

log = logging.getLogger("tilefold.torch")
_needs_gradient = operator.attrgetter("requires_grad")


class Outdated(Exception):
    """A weight's shape, layout, dtype or need of a gradient is no longer what was captured."""


@dataclasses.dataclass
class _Binding:
    """What is known of one set of weights."""

    watch: Watch
    plan: Plan | None
    farewells: list[Farewell]  # They remove this when a weight goes.
    is_new: bool = True  # Its plan has not yet run.


class Program:
    """The weights are among a graph's inputs, so one graph may serve many modules of a class.

    Raises Unfit if the graph cannot be rewritten safely.
    """

    def __init__(self, graph: Graph, algorithm: Algorithm) -> None:
        tidy(graph)
        self._graph = graph
        self._algorithm = algorithm
        self.writes_inputs = Effects(graph).writes_inputs
        if any(not node.is_number and node.example is None for node in graph.inputs):
            raise Unfit("it has a tensor that is not a plain one on the CPU")
        self._need_gradients = [graph.inputs[index].requires_grad for index in graph.weights]
        self._may_enable_autograd = any(
            "grad" in call.name or "inference_mode" in call.name for call in graph.calls
        )
        self._bindings: dict[int, _Binding] = {}
        self._last_key = 0
        self._changes_in_a_row = 0
        self._last_plan: Callable[[], Plan | None] = _no_plan  # A weak reference.
        self._entries: list[Entry] = []  # These serve if there is no such plan.

    def entries(self) -> list[Entry]:
        """Of the last call."""
        plan = self._last_plan()
        return plan.entries() if plan else self._entries

    def run(self, inputs: Sequence[Any]) -> Any:
        """Raises Outdated before it has done anything, and Refusal at any point."""
        weights = [*map(inputs.__getitem__, self._graph.weights)]
        may_record = self._may_enable_autograd or torch.is_grad_enabled()
        if may_record and [*map(_needs_gradient, weights)] != self._need_gradients:
            raise Outdated
        binding = self._bindings.get(_key(weights) if len(self._bindings) > 1 else self._last_key)
        if binding and binding.plan and binding.watch.holds(weights):
            self._changes_in_a_row = 0
        else:
            with LOCK:
                binding = self._bind(weights)
        plan = binding.plan
        if plan is None or (self.writes_inputs and self._may_write(binding, inputs)):
            self._last_plan = _no_plan
            self._entries = [Entry("", "forward", "its weights change at each call")]
            return self._unpacked(*inputs)
        result = plan.run(*inputs)
        self._last_plan = weakref.ref(plan)
        if binding.is_new:
            binding.is_new, self._entries = False, plan.entries()
            log.info("%s", Report(self._entries))
        return result

    def _bind(self, weights: list[Tensor]) -> _Binding:
        """For a holder of `LOCK`."""
        key = self._last_key = _key(weights)
        known = self._bindings.get(key)
        is_unchanged = known is not None and known.watch.holds(weights)
        if known is not None and is_unchanged and known.plan is not None:
            return known
        examples = [self._graph.inputs[index].example for index in self._graph.weights]
        if list(map(example_of, weights)) != examples:
            raise Outdated
        self._changes_in_a_row += known is not None and not is_unchanged

        watch, plan = Watch(weights), None
        if is_unchanged or self._changes_in_a_row <= _MOST_CHANGES_IN_A_ROW:
            plan = Plan(self._graph, functools.partial(watch.read, weights), self._algorithm)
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


def _no_plan() -> None:
    return None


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
