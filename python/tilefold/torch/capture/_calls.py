"""Takes over Dynamo's calls of modules during a capture, to check them and to shorten them."""

import inspect
from typing import Any, NoReturn

import torch
from torch import Tensor, nn
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import AttrSource
from torch._dynamo.variables import TensorVariable, UnspecializedNNModuleVariable
from torch._dynamo.variables.builder import VariableBuilder, wrap_fx_proxy
from torch.nn.modules import module as registry

from ._dynamo import ARGUMENTS, name_of
from ._facts import Facts
from ._fakes import fake_result
from ._graph import Unfit
from ._stock import Step, steps_of
from ._translation import MODULE, STEP

_dynamos_call = UnspecializedNNModuleVariable.call_function
_CALL_METHODS = {name: getattr(nn.Module, name) for name in ("__call__", "_call_impl")}
_HOOKS = ("_forward_pre_hooks", "_forward_hooks")
_current_step: list[Step] = []


class OwnForward:
    """An attribute `forward` that does what the `forward` of the module's class does."""


def has_global_hooks() -> bool:
    return bool(registry._global_forward_hooks or registry._global_forward_pre_hooks)


def refuse_hooks(root: nn.Module, facts: Facts) -> None:
    """Before Dynamo spends time on it. The root's own hooks run outside its `forward`."""
    for path, module in root.named_modules():
        if path and _has_hooks(module):
            _keep_call(module, facts)
            raise Unfit(f"{path} has a hook")


class Calls:
    """The first is that of the root, which stands for its class's `forward` alone."""

    def __init__(self, root: nn.Module, facts: Facts) -> None:
        self._paths = {id(module): path for path, module in root.named_modules()}
        self._facts = facts
        self._stack: list[str] = []
        self._output: Any = None
        self._forwards: dict[Any, Any] = {}
        self.refusal: str | None = None  # Dynamo wraps or drops exceptions.
        self.is_checked = False
        self.is_too_intricate = False

    def has_drawn(self) -> bool:
        """Whether Dynamo has called Python's `random`."""
        return self._output is not None and bool(self._output.random_calls)

    def call(self, variable: Any, tx: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        is_root, self._output = not self._stack, tx.output
        self._label_new_nodes()
        self._stack.append(self._paths.get(id(variable.value), type(variable.value).__name__))
        try:
            result = (self._call_root if is_root else self._call)(variable, tx, args, kwargs)
            self._label_new_nodes()
        except Unfit as reason:
            self._refuse(str(reason))
        finally:
            self._stack.pop()
        return result

    def give_up_on_sizes(self) -> None:
        self.is_too_intricate = True
        self._refuse("its sizes are too intricate")

    def refuse_side_effect(self) -> None:
        """It need not wait for the end, which may be a minute away."""
        self._refuse("it changes an object that it did not make")

    def _refuse(self, reason: str) -> NoReturn:
        self.refusal = self.refusal or reason
        raise Unfit(reason)

    def _label_new_nodes(self) -> None:
        for node in reversed(self._output.graph.nodes):
            if MODULE in node.meta or not self._stack:
                break
            node.meta[MODULE] = self._stack[-1]

    def _call_root(self, variable: Any, tx: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """Dynamo would replay side effects after the graph, and not at all after an exception."""
        result = self._inline(variable, tx, args, kwargs)
        effects = tx.output.side_effects
        if self.has_drawn():
            raise Unfit("it draws random numbers in Python")
        for value in effects.keepalive:
            known = effects.id_to_variable.get(id(value))
            if known is None or known.source is None:
                continue
            if effects.is_modified(known):
                self.refuse_side_effect()
            if not name_of(known.source).startswith(ARGUMENTS):
                self._facts.keep_unguarded_parts(value)
        methods = {node.target for node in tx.output.graph.nodes if node.op == "call_method"}
        self._facts.keep_attributes(Tensor, *methods)
        self.is_checked = True
        return result

    def _call(self, variable: Any, tx: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        module = variable.value
        if variable.source is None:  # The code has only just made it.
            return _dynamos_call(variable, tx, args, kwargs)
        install_guard(variable.source.make_guard(GuardBuilder.ID_MATCH))
        _keep_call(module, self._facts)
        if _has_hooks(module):
            raise Unfit(f"{self._stack[-1]} has a hook")
        if not _is_called_plainly(module):
            return _dynamos_call(variable, tx, args, kwargs)
        result = self._as_steps(module, tx, args[0]) if len(args) == 1 and not kwargs else None
        return self._inline(variable, tx, args, kwargs) if result is None else result

    def _inline(self, variable: Any, tx: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        self._facts.keep_class(variable.value, "forward")
        forward = type(variable.value).forward
        if forward not in self._forwards:  # Or each module of a class would add a guard.
            source = AttrSource(AttrSource(variable.source, "__class__"), "forward")
            self._forwards[forward] = VariableBuilder(tx, source)(forward)
        return self._forwards[forward].call_function(tx, [variable, *args], kwargs)

    def _as_steps(self, module: nn.Module, tx: Any, value: Any) -> Any:
        value = value.realize()
        if type(value) is not TensorVariable or tx.output.current_tracer.parent is not None:
            return None
        steps = steps_of(module, value.ndim, self._facts)
        if steps is None:
            return None
        if torch.is_grad_enabled() and any(w.requires_grad for s in steps for w in s.weights()):
            raise Unfit("it computes what needs a gradient")
        for step in steps:
            _current_step[:] = [step]
            proxy = tx.output.create_proxy("call_function", _fake_step, (value.as_proxy(),), {})
            proxy.node.meta[STEP] = step
            try:
                value = wrap_fx_proxy(tx, proxy)
            finally:
                _current_step.clear()
        return value


def _has_hooks(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def _keep_call(module: nn.Module, facts: Facts) -> None:
    facts.keep_class(module, *_CALL_METHODS)
    facts.keep_entries(vars(module), "forward", "_call_impl", *_HOOKS)
    facts.keep_dicts(*(getattr(module, name) for name in _HOOKS))


def _is_called_plainly(module: nn.Module) -> bool:
    """Whether, but for hooks, a call of it is one of its class's `forward`."""
    return (
        all(getattr(type(module), name) is method for name, method in _CALL_METHODS.items())
        and "_call_impl" not in vars(module)
        and isinstance(vars(module).get("forward", OwnForward()), OwnForward)
        and inspect.isfunction(inspect.getattr_static(type(module), "forward"))
    )


def _fake_step(x: Tensor) -> Tensor:
    """Dynamo calls it once, on a tensor without data, to learn what the result is like."""
    (step,) = _current_step
    return fake_result(step, x)
