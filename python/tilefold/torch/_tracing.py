"""Records what a module or a function does, or finds out that no recording would be faithful."""

import copy
import functools
import operator
import random
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ._graph import Graph, Node, Untraceable
from ._operations import identify
from ._symbols import Recorder, Symbol, symbols_in, truthful_isinstance

_BATCH_NORM = nn.modules.batchnorm._BatchNorm
_INSTANCE_NORM = nn.modules.instancenorm._InstanceNorm

# Their code looks at shapes, so each is recorded as one call.
_WHOLE = (
    _INSTANCE_NORM,
    nn.MultiheadAttention,
    nn.TransformerEncoderLayer,
    nn.RNNBase,
    nn.RNNCellBase,
)
_CONTAINERS = (list, dict, set, deque)


def trace_function(function: Callable[..., Any], are_tensors: Sequence[bool]) -> Graph:
    """`function` takes the recorder, and then the inputs."""
    inputs = [Node(name="" if is_tensor else "size") for is_tensor in are_tensors]
    random_state = _random_state()
    # The contexts also put back the modes of code that is stopped halfway.
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        recorder = Recorder()
        symbols = [Symbol(recorder, *pair) for pair in zip(inputs, are_tensors, strict=True)]
        try:
            with truthful_isinstance(), _ConstantFolding(recorder):
                result = recorder.unwrap(function(recorder, *symbols))
        except Exception as error:
            summary = str(error).partition("\n")[0][:100]
            reason = f"without real tensors it raises {type(error).__name__}: {summary}"
            raise Untraceable(recorder.refusal or reason) from None
    if _random_state() != random_state:
        raise Untraceable("it draws random numbers")
    if recorder.refusal:
        raise Untraceable(recorder.refusal)
    return Graph(inputs, recorder.calls, result)


def trace_module(module: nn.Module, input_count: int) -> Graph:
    """It runs on a copy that shares the tensors, so that the module is not disturbed."""
    for path, inner in module.named_modules():
        if path and (inner._forward_hooks or inner._forward_pre_hooks):
            raise Untraceable(f"{path} has a hook")
    if module._forward_pre_hooks and any(isinstance(v, Tensor) for v in vars(module).values()):
        raise Untraceable("a hook may compute its weights")

    def run(recorder: Recorder, *inputs: Symbol) -> Any:
        doubles: dict[nn.Module, nn.Module] = {}
        double = _double(module, "", recorder, doubles)
        before = _state(doubles.values())
        result = double.forward(*inputs)
        after = _state(doubles.values())
        if len(before) != len(after) or not all(map(operator.is_, before, after)):
            recorder.refuse("it changes its own attributes")
        return result

    return trace_function(run, [True] * input_count)


def is_scripted(module: nn.Module) -> bool:
    return type(module).__module__.startswith("torch.jit")


def has_foreign_forward(module: nn.Module) -> bool:
    """Whether a call may do something else than the `forward` of its class."""
    own = vars(module).get("forward")
    is_replaced = own is not None and not type(own).__module__.startswith(f"{__package__}.")
    return is_replaced or is_scripted(module)


def is_recorded_whole(module: nn.Module) -> bool:
    return isinstance(module, _WHOLE) and type(module).__module__.startswith("torch.nn.")


def _double(
    module: nn.Module, path: str, recorder: Recorder, doubles: dict[nn.Module, nn.Module]
) -> nn.Module:
    if module in doubles:
        return doubles[module]
    if has_foreign_forward(module):
        recorder.refuse(f"{path or 'it'} is scripted, or has had its forward replaced")
    double = doubles[module] = object.__new__(type(module))
    for key, value in vars(module).items():
        vars(double)[key] = copy.copy(value) if isinstance(value, _CONTAINERS) else value
    for name, child in module._modules.items():
        if child is not None:
            double._modules[name] = _double(child, f"{path}.{name}".lstrip("."), recorder, doubles)

    forward = functools.partial(type(module).forward, double)
    if type(module).forward is _BATCH_NORM.forward:
        forward = functools.partial(_batch_norm, double, recorder)
    elif is_recorded_whole(module):
        forward = functools.partial(_record_whole, module, recorder)

    def scoped(*args: Any, **kwargs: Any) -> Any:
        outer, recorder.module = recorder.module, path
        try:
            return forward(*args, **kwargs)
        finally:
            recorder.module = outer

    vars(double)["forward"] = scoped
    return double


def _batch_norm(module: nn.Module, recorder: Recorder, input: Symbol) -> Any:
    if module.training:
        recorder.refuse(f"{recorder.module or 'it'} is a batch norm in training mode")
    statistics = module.running_mean, module.running_var
    lacks_them = module.running_mean is None
    return F.batch_norm(input, *statistics, module.weight, module.bias, lacks_them, 0.0, module.eps)


def _record_whole(module: nn.Module, recorder: Recorder, *args: Any, **kwargs: Any) -> Symbol:
    name = "instance_norm" if isinstance(module, _INSTANCE_NORM) else type(module).__name__
    return recorder.record(module, args, kwargs, (name, False))


def _state(modules: Any) -> list[Any]:
    """Every attribute, and what those that are containers hold."""
    state: list[Any] = []
    for module in modules:
        for value in vars(module).values():
            state.append(value)
            if isinstance(value, _CONTAINERS):
                state += value.values() if isinstance(value, dict) else value
    return state


class _ConstantFolding(TorchFunctionMode):
    """Operations on real tensors run once, now, and their results become constants."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        name, in_place = identify(function, kwargs)
        has_running_mean = (kwargs.get("running_mean"), *args[1:2])[-1] is not None
        learns = kwargs.get("training" if name == "batch_norm" else "use_input_stats")
        if name in ("batch_norm", "instance_norm") and learns and has_running_mean:
            self._recorder.refuse("it updates running statistics")
        if symbols_in((args, kwargs)):
            return self._recorder.record(function, args, kwargs)
        if in_place or name == "set" or kwargs.get("out") is not None:
            self._recorder.refuse("it writes to a tensor that does not come from its input")
        if _is_random(name):
            self._recorder.refuse("it draws random numbers")
        return function(*args, **kwargs)


@functools.cache
def _is_random(name: str) -> bool:
    packet = getattr(torch.ops.aten, name, None) if name else None
    overloads = [getattr(packet, overload) for overload in getattr(packet, "overloads", list)()]
    return any(torch.Tag.nondeterministic_seeded in overload.tags for overload in overloads)


def _random_state() -> tuple[Any, ...]:
    """Of the generators that are not PyTorch's."""
    _, key, *rest = np.random.get_state()  # noqa: NPY002
    return random.getstate(), np.asarray(key).tobytes(), *rest
