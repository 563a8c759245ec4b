"""Folds and fuses the calls that follow a layer into it."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..capture._graph import Graph, Node
from ._constants import Constants
from ._effects import Effects
from ._layers import Layer, Normalisation, Unsupported, as_operand

_MOST_POST_OPS = 256  # The library's limit.
_MOST_POST_OPS_OF_A_CALL = 2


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


def fuse(
    graph: Graph, layers: list[Layer], effects: Effects, constants: Constants
) -> dict[Node, str]:
    """Extends each layer as far as it can go. Returns why the calls that stopped one did."""
    users = graph.users()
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
                if any(map(effects.is_number, call.inputs())):
                    raise Unsupported("it takes a size")
                _absorb(layer, call, constants)
            except Unsupported as reason:
                reasons |= dict.fromkeys(candidates, str(reason))
                break
            layer.calls.append(call)
            taken.add(call)
    return reasons


def _absorb(layer: Layer, call: Node, constants: Constants) -> None:
    """Changes nothing if it raises Unsupported."""
    if len(layer.post_ops) + _MOST_POST_OPS_OF_A_CALL > _MOST_POST_OPS:
        raise Unsupported("the layer has as many operations as it can take")
    if call.example is None or call.example.dtype is not layer.result.dtype:
        raise Unsupported("its result has another dtype")
    if call.example.shape != layer.result.shape:
        raise Unsupported("its other operand is larger")
    if call.name in _ARITHMETIC:
        return _absorb_arithmetic(layer, call, constants)
    value = layer.calls[-1]
    if call.args[:1] != (value,) or [n for n in call.inputs() if n not in constants] != [value]:
        raise Unsupported("its parameters depend on the input")
    call = constants.bind(call)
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
    if post_op[0] == "clip" and post_op[1] > post_op[2]:
        raise Unsupported("its bounds are the wrong way round")
    return layer.post_ops.append(post_op)


def _absorb_arithmetic(layer: Layer, call: Node, constants: Constants) -> None:
    name, value = _ARITHMETIC[call.name], layer.calls[-1]
    if len(call.args) != 2 or call.kwargs:
        raise Unsupported("it has further arguments")
    place = 1 if call.args[0] is value else 0
    if place == 0 and (call.in_place or name not in ("add", "mul")):
        raise Unsupported("the layer's result is its second operand")
    other = call.args[place]
    if type(other) is Node:
        if other.example is None:
            raise Unsupported("its operand is not a plain tensor")
        if other not in constants or not _goes_by_channel(layer, other.example.shape):
            if other.example.dtype is not layer.result.dtype:
                raise Unsupported("its operand has another dtype")
            layer.post_ops.append((name, None))
            layer.reads.append(other)
            return
        other = constants.bind(call).args[place]
    elif not isinstance(other, (int, float)):
        raise Unsupported("its operand is not a real number")
    values = torch.as_tensor(other, dtype=torch.float64, device="cpu").flatten()
    if name in ("add", "sub"):
        layer.scale_and_shift(values.new_ones(1), values if name == "add" else -values)
    elif name == "mul":
        layer.scale_and_shift(values, values.new_zeros(1))
    else:
        layer.post_ops.append((name, as_operand(values)))


def _goes_by_channel(layer: Layer, shape: tuple[int, ...]) -> bool:
    """Whether it has one value, or one for each channel."""
    axes = enumerate(shape, len(layer.result.shape) - len(shape))
    return all(size == 1 or axis == layer.channel_axis() for axis, size in axes)


def _absorb_batch_norm(layer: Layer, call: Node) -> None:
    if len(call.args) != 1:  # It is not torch.nn.functional's.
        raise Unsupported("its arguments are not understood")
    names = "running_mean", "running_var", "weight", "bias", "eps"
    mean, variance, weight, bias, eps = (call.kwargs[name] for name in names)
    if call.kwargs["training"] or mean is None:
        raise Unsupported("it uses the batch's own statistics")
    _require_channels_second(layer)
    scale = (1.0 if weight is None else weight.double()) / (variance.double() + eps).sqrt()
    layer.scale_and_shift(scale, (0.0 if bias is None else bias.double()) - mean.double() * scale)


def _absorb_prelu(layer: Layer, input: Node, weight: Tensor) -> None:
    if weight.numel() > 1:
        _require_channels_second(layer)
    layer.post_ops.append(("prelu", as_operand(weight.flatten())))


def _require_channels_second(layer: Layer) -> None:
    """The last axis of a linear layer's result is the second only in a matrix."""
    if layer.channel_axis() != 1:
        raise Unsupported("it goes by another axis than the layer's channels")
