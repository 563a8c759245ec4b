"""torch.compile(model, backend="tilefold"). PyTorch finds it by the package's entry point."""

import copy
import dataclasses
import logging
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from .. import _native, _options
from ._functional import STAND_INS
from ._graph import Untraceable
from ._host import is_dense, is_observed
from ._packing import Budget
from ._plan import Plan
from ._report import Report
from ._tracing import trace_function

_log = logging.getLogger("tilefold.torch")


def backend(
    graph: fx.GraphModule, examples: Sequence[Any], options: dict[str, Any] | None = None
) -> Callable[..., Any]:
    options = dict(options or {})
    limit = _options.max_packed_bytes(options.pop("max_packed_bytes", None), "compile")
    if options:
        raise ValueError(f"compile: the only option is 'max_packed_bytes', but got {list(options)}")
    return _Compiled(graph, examples, limit).run


@dataclasses.dataclass
class _Binding:
    """What is known of one set of weights."""

    owners: list[Any]  # Weak references, which remove this when a weight goes.
    watch: _native.Watch
    run: Callable[..., Any] | None = None


class _Compiled:
    """The weights are among a graph's arguments, and one graph serves all modules of a class."""

    def __init__(self, graph: fx.GraphModule, examples: Sequence[Any], limit: int | None) -> None:
        self._forward = fx.GraphModule(graph, copy.deepcopy(graph.graph)).forward
        self._unpacked = _with_stand_ins(graph)
        self._limit = limit
        self._weights = [i for i, example in enumerate(examples) if _is_weight(example)]
        self._inputs = [i for i, example in enumerate(examples) if not _is_weight(example)]
        self._bindings: dict[tuple[int, ...], _Binding] = {}

        # Dynamo guards all of this, and compiles again if it changes.
        tensors = [example for example in examples if isinstance(example, Tensor)]
        self._is_inference = (
            all(map(is_dense, tensors))
            and not (torch.is_grad_enabled() and any(t.requires_grad for t in tensors))
            and not torch.is_autocast_enabled("cpu")
        )

    def run(self, *args: Any) -> Any:
        if not self._is_inference or is_observed():
            return self._unpacked(*args)
        weights = [args[i] for i in self._weights]
        key = tuple(map(id, weights))
        binding = self._bindings.get(key)
        if binding is None:
            owners = [weakref.ref(w, lambda _: self._bindings.pop(key, None)) for w in weights]
            binding = self._bindings[key] = _Binding(owners, _native.Watch(weights))
        elif not binding.watch.matches(weights):
            # Packing waits for a call that finds them unchanged, since they may change every time.
            binding.watch, binding.run = _native.Watch(weights), None
            return self._unpacked(*args)
        if binding.run is None:
            binding.run = self._specialise(args)
        return binding.run(args)

    def _specialise(self, args: tuple[Any, ...]) -> Callable[..., Any]:
        def with_real_weights(_: object, *symbols: Any) -> Any:
            inputs = dict(zip(self._inputs, symbols, strict=True))
            # Aliases, so that the plan does not keep the parameters themselves alive.
            return self._forward(
                *(inputs[i] if i in inputs else a.detach() for i, a in enumerate(args))
            )

        budget = Budget()
        try:
            are_tensors = [isinstance(args[i], Tensor) for i in self._inputs]
            plan = Plan(trace_function(with_real_weights, are_tensors), budget)
        except Untraceable as reason:
            _log.info("A graph runs layer by layer, since %s", reason)
            return lambda arguments: self._unpacked(*arguments)
        budget.divide(self._limit, plan.packings.values())
        _log.info("%s", Report(plan.entries()))
        return lambda arguments: plan.run(*[arguments[i] for i in self._inputs])


def _is_weight(example: Any) -> bool:
    """A parameter or a buffer."""
    is_static = getattr(example, "_dynamo_static_input_type", None) is not None
    return isinstance(example, torch.nn.Parameter) or is_static


def _with_stand_ins(module: fx.GraphModule) -> Callable[..., Any]:
    """It has gradients, and reads the weights at each call."""
    graph = copy.deepcopy(module.graph)
    for node in graph.nodes:
        if node.op == "call_function":
            node.target = STAND_INS.get(node.target, node.target)
    return fx.GraphModule(module, graph).forward
