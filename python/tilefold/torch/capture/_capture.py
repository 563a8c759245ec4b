"""A module's `forward` as one graph without side effects, and the guards under which it holds."""

import builtins
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch._dynamo.eval_frame import _debug_get_cache_entry_list, reset_code
from torch._dynamo.variables import UnspecializedNNModuleVariable
from torch.utils._pytree import tree_leaves

from ._amendments import guard_keys
from ._calls import Calls
from ._dynamo import (
    GUARDS_LOCK,
    limiting_sizes,
    name_of,
    noting_stores,
    replaced,
    strictly,
    traced_as,
)
from ._facts import Facts
from ._graph import Graph, Unfit
from ._guards import move_guards
from ._lookups import keeping_lookups
from ._translation import STEP, records_gradients, translate

MISS = object()  # The result of a call that the guards do not vouch for.


@traced_as(lambda module, args, kwargs: module(*args, **kwargs))
def _call(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return MISS


def _frame(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Dynamo runs its own code in place of this where its guards hold."""
    return _call(module, args, kwargs)


class Intricate(Unfit):
    """It might be captured with fixed sizes, but would take minutes with symbolic ones."""


class _Captured(Exception):
    """Ends the call in which Dynamo captures, before anything is computed."""


class Capture:
    """Its owner sets `run_graph`, which gets the graph's inputs and returns its result.

    That must check the weights' shapes and dtypes, which the guards may not.
    Each has a frame of its own, which Dynamo compiles once. So no limit on recompiling applies.
    """

    _frame: Callable[..., Any]
    graph: Graph
    run_graph: Callable[[tuple[Any, ...]], Any]

    def __init__(
        self,
        module: nn.Module,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        facts: Facts,
        is_symbolic: bool,
    ) -> None:
        """For a holder of `LOCK`. If it raises Unfit, `facts` says for how long that is likely."""
        self.facts = facts
        self.fixed_sizes: tuple[int, ...] = ()  # Of its images, if the code needs their values.
        self._module = module
        self._is_symbolic = is_symbolic
        self._weights: list[Tensor] | None = None
        self._code = _frame.__code__.replace()
        weakref.finalize(self, reset_code, self._code).atexit = False
        names = {"__name__": __name__, "__builtins__": vars(builtins), "_call": _call}
        frame = types.FunctionType(self._code, names)

        calls = Calls(module, facts)
        failure = self._trace(frame, calls, args, kwargs)
        if calls.is_too_intricate:
            raise Intricate(calls.refusal)
        if calls.refusal or failure or not calls.is_checked:
            raise Unfit(calls.refusal or failure or "Dynamo is switched off")
        if self._weights is None:
            raise Unfit("it computes nothing")
        facts.drop_repeats()
        self._frame = torch._dynamo.run(frame)

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not self.facts.hold():
            return MISS
        with GUARDS_LOCK:
            return self._frame(self._module, args, kwargs)

    def was_reset(self) -> bool:
        """By `torch.compiler.reset`, or since something that its guards name has gone."""
        return not _debug_get_cache_entry_list(self._code)

    def _trace(
        self, frame: Any, calls: Calls, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> str | None:
        """Returns why Dynamo failed."""
        # The collector cannot see through a code object, so Dynamo's cache must not own a model.
        capture, watcher = weakref.proxy(self), weakref.proxy(calls)

        def run(*inputs: Any) -> Any:
            if not hasattr(capture, "run_graph"):
                raise _Captured
            try:
                GUARDS_LOCK.release()
                return capture.run_graph((*inputs, *capture._weights))
            finally:
                GUARDS_LOCK.acquire()

        def backend(graph: fx.GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
            try:
                capture._take(graph, examples)
            except Unfit as reason:
                watcher.refusal = str(reason)
            return run

        has_whole_numbers = any(type(leaf) is int for leaf in tree_leaves((args, kwargs)))
        with (
            strictly(has_whole_numbers, calls.has_drawn),
            limiting_sizes(calls.give_up_on_sizes),
            replaced(UnspecializedNNModuleVariable, "call_function", lambda *a: calls.call(*a)),
            keeping_lookups(self.facts),
            noting_stores(calls.refuse_side_effect),
        ):
            compiled = torch.compile(
                frame, backend=backend, fullgraph=True, dynamic=self._is_symbolic
            )
            try:
                compiled(self._module, args, kwargs)
            except _Captured:
                pass
            except Exception as error:
                return f"Dynamo cannot capture it: {str(error).strip().splitlines()[0][:120]}"
        return None

    def _take(self, module: fx.GraphModule, examples: Sequence[Any]) -> None:
        if records_gradients(module):
            raise Unfit("it computes what needs a gradient")
        self.graph, self._weights = translate(module, examples)
        if any(call.name in ("item", "tolist") for call in self.graph.calls):
            raise Unfit("its Python code needs a value of a tensor")
        placeholders = [node for node in module.graph.nodes if node.op == "placeholder"]
        weights = set(self.graph.weights)
        sources = (node.meta["grapharg"].source for node in placeholders)
        names = {name_of(source) for index, source in enumerate(sources) if index in weights}
        move_guards(self._module, self.facts, names)
        guard_keys()
        self.fixed_sizes = tuple(
            int(size)
            for index, node in enumerate(placeholders)
            if index not in weights and isinstance(examples[index], Tensor)
            for size in node.meta["example_value"].shape[2:]
            if (size.node.expr.is_number if isinstance(size, torch.SymInt) else size > 1)
        )
        for node in module.graph.nodes:  # Dynamo keeps its graph.
            node.meta.pop(STEP, None)
