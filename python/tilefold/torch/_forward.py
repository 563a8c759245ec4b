"""What replaces a module's `forward`: its plan where that is right, and else its own code."""

import inspect
import operator
from collections.abc import Callable
from typing import Any

from torch import Tensor, is_grad_enabled, nn

from ._graph import Untraceable
from ._host import is_plain_execution
from ._packing import Budget
from ._plan import Plan
from ._snapshot import Snapshot
from ._tracing import trace_module

# After these, a module runs its own code until it has stayed the same for one call.
_MOST_CHANGES_IN_A_ROW = 2

_requires_grad = operator.attrgetter("requires_grad")


class Part:
    """A module's plan, or the reason why it has none."""

    def __init__(self, module: nn.Module, budget: Budget, is_restless: bool) -> None:
        self.plan: Plan | None = None
        self.reason: str | None = None
        self._signature = inspect.signature(type(module).forward.__get__(module))
        named = [
            p for p in self._signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD
        ]
        self.input_count = max(sum(p.default is p.empty for p in named), 1)
        self.snapshot = Snapshot(module)
        self.is_restless = is_restless
        try:
            if is_restless:
                raise Untraceable("it changes between calls")
            self.plan = Plan(trace_module(module, self.input_count), budget)
        except Untraceable as reason:
            self.reason = str(reason)

    def inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...] | None:
        """None unless every other argument has its default, as it had in the trace."""
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError:
            return None
        others = list(bound.arguments.items())[self.input_count :]
        inputs = bound.args[: self.input_count]
        defaults = self._signature.parameters
        has_defaults = all(value is defaults[name].default for name, value in others)
        is_whole = len(inputs) == self.input_count and len(bound.args) <= len(bound.arguments)
        return inputs if has_defaults and is_whole else None


class FastForward:
    """Every module has one, so that its own code, when that runs, still calls fast children."""

    def __init__(self, module: nn.Module, budget: Budget) -> None:
        self._module = module
        self._budget = budget
        self._part: Part | None = None
        self._changes_in_a_row = 0
        self.refusal: str | None = None  # Why the plan was passed over, the last time that it was.

    def __reduce__(self) -> tuple[Any, ...]:
        """Plans are made anew. The module comes as state, since it refers to this object."""
        state = {"_module": self._module, "_budget": self._budget}
        return FastForward, (None, None), state

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        """The module's own forward, under the name by which `inspect.signature` finds it."""
        return type(self._module).forward.__get__(self._module)

    @property
    def __code__(self) -> Any:
        """torch.export asks for it."""
        return self.__wrapped__.__code__

    def part(self) -> Part:
        part = self._part
        if part is None:
            return self._new_part()
        if part.plan is None and not part.is_restless:
            return part
        if not part.snapshot.is_current():
            self._changes_in_a_row += 1
            return self._new_part()
        self._changes_in_a_row = 0
        return self._new_part() if part.is_restless else part

    def _new_part(self) -> Part:
        is_restless = self._changes_in_a_row > _MOST_CHANGES_IN_A_ROW
        part = self._part = Part(self._module, self._budget, is_restless)
        if part.plan is not None:  # What the children packed meanwhile is no longer needed.
            for forward in filter(None, map(fast_forward, self._module.modules())):
                if forward is not self:
                    forward._part = None
        return part

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        module = self._module
        if is_plain_execution() and not module.training:
            part = self.part()
            if part.plan is not None and part.plan.packings:
                is_as_traced = not kwargs and len(args) == part.input_count
                inputs = args if is_as_traced else part.inputs(args, kwargs)
                if inputs is None or not _are_plain_tensors(inputs):
                    self.refusal = "in a call, its arguments were not just tensors on the CPU"
                elif not (is_grad_enabled() and _need_gradients(inputs, part.snapshot.tensors)):
                    return part.plan.run(*inputs)
        return type(module).forward(module, *args, **kwargs)


def fast_forward(module: nn.Module) -> FastForward | None:
    forward = vars(module).get("forward")
    return forward if isinstance(forward, FastForward) else None


def _are_plain_tensors(values: tuple[Any, ...]) -> bool:
    for value in values:
        if type(value) is not Tensor or not value.is_cpu or value.is_nested:
            return False
    return True


def _need_gradients(inputs: tuple[Tensor, ...], weights: list[Tensor]) -> bool:
    return any(map(_requires_grad, (*inputs, *weights)))
