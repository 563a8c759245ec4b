"""The two ways to stand in for a module's `forward`. Each returns MISS where it cannot."""

import dataclasses
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from ..._types import Algorithm
from .._host import is_channels_last, is_ordinary
from ..capture._calls import has_global_hooks, refuse_hooks
from ..capture._capture import MISS, Capture, Intricate
from ..capture._dynamo import LOCK
from ..capture._facts import Facts
from ..capture._graph import Example, Graph, Unfit, is_from_operator
from ..capture._stock import Step, steps_of
from ..capture._translation import call_of, example_of, input_like
from ..training._functional import _gives_channels_last
from ._network import Refusal
from ._program import Outdated, Program

# A capture costs as much as tens of calls. After the free ones, each has to wait for twice as many
# misses as the last, so that code which is never the same twice spends its time on running.
_FREE_CAPTURES = 8
_FIRST_WAIT = 32
_KEPT_CAPTURES = 8

Args = tuple[Any, ...]
Keywords = dict[str, Any]


@dataclasses.dataclass
class _Failure:
    kinds: Any  # Of the arguments.
    facts: Facts
    reason: str


class GraphRunner:
    """Runs the graphs that Dynamo captures of a module."""

    def __init__(self, module: nn.Module, algorithm: Algorithm) -> None:
        self._module = module
        self._algorithm = algorithm
        self._captures: list[tuple[Capture, Program]] = []  # The lists are replaced, not changed.
        self._failures: list[_Failure] = []
        self._is_symbolic = True
        self._attempts = 0
        self._misses = 0
        self.outcome: Program | str | None = None  # What ran the last call, or why nothing did.

    def __call__(self, args: Args, kwargs: Keywords) -> Any:
        if has_global_hooks():
            return self._miss("there is a global hook")
        tried = self._captures
        for capture, program in tried:
            if (result := self._run(capture, program, args, kwargs)) is not MISS:
                return result
        kinds = _kinds(args, kwargs)
        for failure in self._failures:
            if failure.kinds == kinds and failure.facts.hold():
                return self._miss(failure.reason)
        if reason := self._obstacle(args, kwargs):
            return self._miss(reason)
        with LOCK:
            is_current = self._captures is tried
            captured = self._capture(kinds, args, kwargs) if is_current else None
        if not is_current:  # Another thread has captured meanwhile.
            return self(args, kwargs)
        return MISS if captured is None else self._run(*captured, args, kwargs, is_new=True)

    def forget_failure(self, args: Args, kwargs: Keywords) -> None:
        """The module's own code fails on these too, which says nothing of others like them."""
        kinds = _kinds(args, kwargs)
        self._failures = [each for each in self._failures if each.kinds != kinds]

    def _run(
        self, capture: Capture, program: Program, args: Args, kwargs: Keywords, is_new: bool = False
    ) -> Any:
        is_autograd_on = torch.is_grad_enabled()
        try:
            result = capture(args, kwargs)
        except Outdated:
            self._captures = [each for each in self._captures if each[0] is not capture]
            return MISS
        except Exception as error:
            torch.set_grad_enabled(is_autograd_on)
            if not (isinstance(error, Refusal) or is_from_operator(error)):
                raise
            self.outcome = f"its graph raised {type(error).__name__}: {error}"
            raise Interrupted from None
        if result is not MISS:
            self.outcome = program
        elif is_new:
            self._fail(_kinds(args, kwargs), capture.facts, "Dynamo's guards reject the call")
        return result

    def _miss(self, reason: str) -> Any:
        self.outcome = reason
        return MISS

    def _fail(self, kinds: Any, facts: Facts, reason: str) -> None:
        failures = [each for each in self._failures if each.facts.hold()]
        self._failures = [*failures[1 - _KEPT_CAPTURES :], _Failure(kinds, facts, reason)]
        self.outcome = reason

    def _obstacle(self, args: Args, kwargs: Keywords) -> str | None:
        """What can be seen without Dynamo."""
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        if not all(map(example_of, tensors)):
            return "an argument is not a plain tensor on the CPU"
        if torch.is_grad_enabled():
            for each in (tensors, self._module.parameters()):
                if any(tensor.requires_grad for tensor in each):
                    return "an argument or a parameter needs a gradient"
        return None

    def _capture(self, kinds: Any, args: Args, kwargs: Keywords) -> tuple[Capture, Program] | None:
        facts = Facts()
        kept = [each for each in self._captures if not each[0].was_reset()]
        self._attempts -= len(self._captures) - len(kept)
        if len(kept) < len(self._captures):
            self._captures = kept
        try:
            refuse_hooks(self._module, facts)
            if not self._may_capture():
                self.outcome = "its code, or what that reads, differs from call to call"
                return None
            try:
                capture = Capture(self._module, args, kwargs, facts, self._is_symbolic)
            except Intricate:
                self._is_symbolic, facts = False, Facts()
                capture = Capture(self._module, args, kwargs, facts, is_symbolic=False)
            program = _program_for(capture, self._algorithm)
        except Unfit as reason:
            self._fail(kinds, facts, str(reason))
            return None
        if any(other.fixed_sizes not in ((), capture.fixed_sizes) for other, _ in kept):
            self._attempts = max(self._attempts, _FREE_CAPTURES)  # The next size would miss too.
        kept = [each for each in kept if each[0].facts.hold()]
        self._captures = [(capture, program), *kept[: _KEPT_CAPTURES - 1]]
        return capture, program

    def _may_capture(self) -> bool:
        self._misses += 1
        paid = self._attempts - _FREE_CAPTURES
        if paid >= 0 and self._misses < _FIRST_WAIT << paid:
            return False
        self._attempts, self._misses = self._attempts + 1, 0
        return True


class Interrupted(Exception):
    """An operator has raised, which the module's code may catch. That can still start afresh."""


def _program_for(capture: Capture, algorithm: Algorithm) -> Program:
    program = Program(capture.graph, algorithm)
    if program.writes_inputs:
        raise Unfit("it may write to its input")
    capture.run_graph = program.run
    return program


def _kinds(args: Args, kwargs: Keywords) -> Any:
    values = (*args, *kwargs.values())
    return torch.is_grad_enabled(), *kwargs, *map(_kind, values)


def _kind(value: Any) -> Any:
    if type(value) is Tensor:
        return value.dim(), value.dtype
    return value if type(value) is bool else type(value)


class LayerRunner:
    """Runs one of PyTorch's own convolutions or linear layers, which needs no capture."""

    def __init__(self, module: nn.Module, algorithm: Algorithm) -> None:
        self._module = module
        self._algorithm = algorithm
        self._known: tuple[Facts, list[Step], list[Tensor]] | None = None
        self._programs: dict[Any, Program] = {}
        self.outcome: Program | str | None = None

    def __call__(self, args: Args, kwargs: Keywords) -> Any:
        self.outcome = "its argument is not just a plain tensor that needs no gradient"
        if kwargs or len(args) != 1 or type(x := args[0]) is not Tensor or not is_ordinary(x):
            return MISS
        known = self._known
        if known is None or not known[0].hold():
            known = self._known = self._read()
        _, steps, weights = known
        if not steps:
            self.outcome = "it is no longer as PyTorch ships it, or its weights are not plain"
            return MISS
        if torch.is_grad_enabled() and any(each.requires_grad for each in (x, *weights)):
            return MISS
        for step in steps[:-1]:
            x = step.function(x, *step.args)
        return self._run(steps[-1], x, weights)

    def forget_failure(self, args: Args, kwargs: Keywords) -> None:
        """It remembers none."""

    def _read(self) -> tuple[Facts, list[Step], list[Tensor]]:
        steps = steps_of(self._module, 0, facts := Facts()) or []
        if not steps or self._known is None or _options(steps) != _options(self._known[1]):
            self._programs = {}
        return facts, steps, steps[-1].weights() if steps else []

    def _run(self, step: Step, x: Tensor, weights: list[Tensor]) -> Any:
        key = x.dim(), x.dtype, x.numel() > 0, x.is_neg(), _has_channels_last(step, x)
        try:
            program = self._programs.get(key) or self._add(key, step, x)
            result = program.run((x, *weights))
        except Outdated:
            self._programs = {}
            return self._run(step, x, weights)
        except (Unfit, Refusal) as reason:
            self.outcome = str(reason)
            return MISS
        self.outcome = program
        return result

    def _add(self, key: Any, step: Step, x: Tensor) -> Program:
        inputs = [input_like(tensor) for tensor in (x, *step.weights())]
        weights = iter(inputs[1:])
        args = [next(weights) if isinstance(value, Tensor) else value for value in step.args]
        call = call_of(step.function, (inputs[0], *args), {})
        # A layer that stands alone is planned without its result's sizes.
        order = list(range(x.dim()))
        if key[-1]:
            order.append(order.pop(1))
        call.example = Example(tuple(x.shape), tuple(order), x.dtype)
        graph = Graph(inputs, [call], call, list(range(1, len(inputs))))
        return self._programs.setdefault(key, Program(graph, self._algorithm))


def _has_channels_last(step: Step, x: Tensor) -> bool:
    """Whether PyTorch's result would."""
    weight = step.args[0]
    if weight.dim() == 2 or weight.dim() != x.dim():
        return False
    if step.convolution is None:
        return is_channels_last(x) or is_channels_last(weight)
    return _gives_channels_last(x, weight, step.convolution)


def _options(steps: list[Step]) -> list[Any]:
    last = steps[-1:]
    return [
        (step.function, [Tensor if isinstance(value, Tensor) else value for value in step.args])
        for step in last
    ]
