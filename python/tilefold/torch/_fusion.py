"""Folds and fuses the calls that follow a layer into it."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._effects import Effects
from ._graph import Graph, Node
from ._layers import (
    Convolution,
    Layer,
    Linear,
    Normalisation,
    Unsupported,
    as_operand,
    require_ordinary_constants,
)


def _plain(*post_op: Any) -> Callable[..., tuple[Any, ...]]:
    return lambda input, inplace=False: post_op


def _clamp(input: Node, min: float | None = None, max: float | None = None) -> tuple[Any, ...]:
    return "clip", -math.inf if min is None else min, math.inf if max is None else max


# Each has the signature of PyTorch's function, and returns a post-op.
_ACTIVATIONS: dict[str, Callable[..., tuple[Any, ...]]] = {
    **{
        name: _plain(name)
        for name in ("relu", "relu6", "silu", "mish", "hardswish", "hardsigmoid", "sigmoid", "tanh")
    },
    "leaky_relu": lambda input, negative_slope=0.01, inplace=False: ("leaky_relu", negative_slope),
    "elu": lambda input, alpha=1.0, inplace=False: ("elu", alpha),
    "gelu": lambda input, approximate="none": ("gelu", approximate),
    "hardtanh": lambda input, min_val=-1.0, max_val=1.0, inplace=False: ("clip", min_val, max_val),
    "clamp": _clamp,
    "clip": _clamp,
}
_ARITHMETIC = {"add": "add", "sub": "sub", "mul": "mul", "div": "div", "truediv": "div"}
FUSIBLE = {*_ACTIVATIONS, *_ARITHMETIC, "batch_norm", "prelu"}


def fuse(graph: Graph, layers: list[Layer], effects: Effects) -> dict[Node, str]:
    """Extends each layer as far as it can go. Returns why the calls that stopped one did."""
    users = graph.users()
    pooled = _pooled(graph, effects)
    taken: set[Node] = set()
    reasons: dict[Node, str] = {}
    for layer in layers:
        while not isinstance(layer, Normalisation):
            value = layer.calls[-1]
            candidates = [user for user in users[value] if user and user.name in FUSIBLE]
            if not candidates or candidates[0] in taken:
                break
            call = candidates[0]
            try:
                if len(users[value]) > 1:
                    raise Unsupported("its input has another user")
                # The layer will run where its last call did, and read its inputs only then.
                if any(effects.is_written(node, value, call) for node in layer.reads):
                    raise Unsupported("the layer's input is overwritten before it")
                others = [node for node in call.inputs() if node is not value]
                if any(map(effects.is_number, others)):
                    raise Unsupported("it takes a size")
                if value in pooled and not pooled.issuperset(others):
                    raise Unsupported("its other operand is larger")
                _absorb(layer, call)
            except Unsupported as reason:
                reasons |= dict.fromkeys(candidates, str(reason))
                break
            layer.calls.append(call)
            taken.add(call)
    return reasons


def _pooled(graph: Graph, effects: Effects) -> set[Node]:
    """The values that probably have one pixel, such as the gate of a squeeze-and-excitation."""
    pooled: set[Node] = set()
    for call in graph.calls:
        tensors = [node for node in call.inputs() if not effects.is_number(node)]
        is_pooling = call.name.startswith("adaptive_") or call.name == "mean"
        if is_pooling or (tensors and pooled.issuperset(tensors)):
            pooled.add(call)
    return pooled


def _absorb(layer: Layer, call: Node) -> None:
    """Changes nothing if it raises Unsupported."""
    require_ordinary_constants(call)
    if call.name in _ARITHMETIC:
        return _absorb_arithmetic(layer, call)
    if not call.args or call.args[0] is not layer.calls[-1] or len(call.inputs()) > 1:
        raise Unsupported("its parameters depend on the input")
    try:
        if call.name == "batch_norm":
            return _absorb_batch_norm(layer, call)
        if call.name == "prelu":
            return _absorb_prelu(layer, *call.args, **call.kwargs)
        post_op = _ACTIVATIONS[call.name](*call.args, **call.kwargs)
    except TypeError:
        raise Unsupported("its arguments are not understood") from None
    if not all(isinstance(value, (str, int, float)) and value == value for value in post_op):
        raise Unsupported("its parameters are not numbers")
    return layer.post_ops.append(post_op)


def _absorb_arithmetic(layer: Layer, call: Node) -> None:
    name, value = _ARITHMETIC[call.name], layer.calls[-1]
    if len(call.args) != 2 or call.kwargs:
        raise Unsupported("it has further arguments")
    first, other = call.args
    if first is not value:
        if call.in_place or name not in ("add", "mul"):
            raise Unsupported("the layer's result is its second operand")
        other = first
    if type(other) is Node:
        layer.post_ops.append((name, None))
        layer.reads.append(other)
        return
    if not isinstance(other, (Tensor, int, float)):
        raise Unsupported("its operand is not a real number")
    values = torch.as_tensor(other, dtype=torch.float64, device="cpu")
    if values.dim() > 0:
        _require_per_channel(layer, values)
        layer.dtypes.add(torch.as_tensor(other).dtype)
    values = values.flatten()
    if name in ("add", "sub"):
        layer.scale_and_shift(values.new_ones(1), values if name == "add" else -values)
    elif name == "mul":
        layer.scale_and_shift(values, values.new_zeros(1))
    else:
        layer.post_ops.append((name, as_operand(values)))


def _require_per_channel(layer: Layer, values: Tensor) -> None:
    rank, axis = (1, -1) if isinstance(layer, Linear) else (layer.rank, 1 - layer.rank)
    channels = values.shape[axis] if values.dim() >= -axis else 1
    if values.dim() > rank or values.numel() != channels:
        raise Unsupported("its constant does not go by channel")
    _require_channels(layer, channels, 1)


def _require_channels(layer: Layer, count: int, *also_allowed: int) -> None:
    if isinstance(layer, Convolution) and count not in (layer.channels, *also_allowed):
        raise Unsupported("it has other channels than the layer")


def _absorb_batch_norm(layer: Layer, call: Node) -> None:
    if len(call.args) != 3:  # torch.nn.functional's hands the rest over by name.
        raise Unsupported("its arguments are not understood")
    _, mean, variance = call.args
    weight, bias, eps = (call.kwargs[name] for name in ("weight", "bias", "eps"))
    if call.kwargs["training"] or mean is None:
        raise Unsupported("it uses the batch's own statistics")
    _require_channels(layer, mean.numel())
    scale = (1.0 if weight is None else weight.double()) / (variance.double() + eps).sqrt()
    layer.scale_and_shift(scale, (0.0 if bias is None else bias.double()) - mean.double() * scale)
    _require_channels_second(layer)


def _absorb_prelu(layer: Layer, input: Node, weight: Tensor) -> None:
    _require_channels(layer, weight.numel(), 1)
    layer.post_ops.append(("prelu", as_operand(weight.flatten())))
    if weight.numel() > 1:
        _require_channels_second(layer)


def _require_channels_second(layer: Layer) -> None:
    """The last axis of a linear layer's result is the second only in a matrix."""
    if isinstance(layer, Linear):
        layer.rank = 2
