"""Records what a module or a function does, or finds out that no recording would be faithful."""

import copy
import functools
import gc
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ._graph import Graph, Node, Untraceable
from ._side_effects import CONTAINERS, ConstantFolding, random_state, unchanged_attributes
from ._symbols import Recorder, Symbol, truthful_isinstance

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


def trace_function(function: Callable[..., Any], are_tensors: Sequence[bool]) -> Graph:
    """`function` takes the recorder, and then the inputs."""
    inputs = [Node(name="" if is_tensor else "size") for is_tensor in are_tensors]
    generators = random_state()
    # The contexts also put back the modes of code that is stopped halfway.
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        recorder = Recorder()
        symbols = [Symbol(recorder, *pair) for pair in zip(inputs, are_tensors, strict=True)]
        try:
            with truthful_isinstance(), ConstantFolding(recorder):
                result = recorder.unwrap(function(recorder, *symbols))
        except Exception as error:
            summary = str(error).partition("\n")[0][:100]
            reason = f"without real tensors it raises {type(error).__name__}: {summary}"
            raise Untraceable(recorder.refusal or reason) from None
    if random_state() != generators:
        raise Untraceable("it draws random numbers")
    if recorder.refusal:
        raise Untraceable(recorder.refusal)
    symbols.clear()
    if recorder.has_live_symbols():
        gc.collect()
        if recorder.has_live_symbols():
            raise Untraceable("it stores a value outside itself")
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
        with unchanged_attributes(doubles.values(), recorder):
            return double.forward(*inputs)

    return trace_function(run, [True] * input_count)


def is_scripted(module: nn.Module) -> bool:
    return type(module).__module__.startswith("torch.jit")


def has_foreign_forward(module: nn.Module) -> bool:
    """Whether a call may do something else than the `forward` of its class."""
    own = vars(module).get("forward")
    is_replaced = own is not None and not type(own).__module__.startswith(f"{__package__}.")
    is_method = inspect.isfunction(inspect.getattr_static(type(module), "forward"))
    return is_replaced or not is_method or is_scripted(module)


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
        vars(double)[key] = copy.copy(value) if isinstance(value, CONTAINERS) else value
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
