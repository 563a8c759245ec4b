"""The calls that PyTorch's own layers make, read from their attributes.

Dynamo would take three times as long over a network if it had to trace these layers.
"""

import dataclasses
import inspect
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from .. import nn as converted
from .._host import is_ordinary
from ..training._twins import original_of
from ._facts import Facts

_CONVOLUTIONS = {
    getattr(nn, f"{kind}{axes}d"): f"{name}{axes}d"
    for kind, name in (("Conv", "conv"), ("ConvTranspose", "conv_transpose"))
    for axes in (1, 2, 3)
}
_BATCH_NORM_RANKS = {nn.BatchNorm1d: (2, 3), nn.BatchNorm2d: (4,), nn.BatchNorm3d: (5,)}

# The function of each, and the attributes that it passes before `inplace`.
_ACTIVATIONS = {
    nn.ReLU: ("relu",),
    nn.ReLU6: ("hardtanh", "min_val", "max_val"),
    nn.LeakyReLU: ("leaky_relu", "negative_slope"),
    nn.SiLU: ("silu",),
    nn.Hardswish: ("hardswish",),
    nn.Hardsigmoid: ("hardsigmoid",),
}
_KINDS = {*_CONVOLUTIONS, *_BATCH_NORM_RANKS, *_ACTIVATIONS, nn.Linear, nn.LocalResponseNorm}
_METHODS = ("forward", "_conv_forward", "_output_padding", "_check_input_dim")
_LITERALS = (int, float, bool, str, type(None))


@dataclasses.dataclass(frozen=True)
class Step:
    """A call of `function`, with the last step's result and then `args`."""

    function: Callable[..., Tensor]
    args: tuple[Any, ...]
    convolution: tuple[Any, ...] | None = None  # Its options as aten::convolution takes them.

    def is_activation(self) -> bool:
        """Then its last argument is `inplace`."""
        return any(self.function is getattr(F, name) for name, *_ in _ACTIVATIONS.values())

    def weights(self) -> list[Tensor]:
        return [value for value in self.args if isinstance(value, Tensor)]


def is_stock_layer(module: nn.Module) -> bool:
    """Whether its class is one of PyTorch's convolutions or its linear layer."""
    return original_of(type(module)) in (*_CONVOLUTIONS, nn.Linear)


def steps_of(module: nn.Module, rank: int, facts: Facts) -> list[Step] | None:
    """For an input of that rank. None unless it is such a layer, just as PyTorch ships it.

    `facts` gets all that the answer depends on.
    """
    kind = original_of(type(module))
    if kind not in _KINDS:
        return None
    facts.keep_class(module, *_METHODS)
    facts.keep_dicts(vars(module), module._parameters, module._buffers)
    methods = [getattr(type(module), name) for name in _METHODS if hasattr(kind, name)]
    if not all(map(is_shipped, methods)) or vars(module).keys() & _METHODS[1:]:
        return None
    steps = []
    for name, *rest in _calls(kind, module, rank):
        facts.keep_attributes(F, name)
        steps.append(Step(getattr(F, name), *rest))
    is_plain = all(is_shipped(step.function) and all(map(_is_plain, step.args)) for step in steps)
    return steps if steps and is_plain else None


def _calls(kind: type, layer: nn.Module, rank: int) -> Iterator[tuple[Any, ...]]:
    """The name of each step's function, and its other fields."""
    if kind is nn.Linear:
        yield "linear", (layer.weight, layer.bias)
    elif kind in _ACTIVATIONS:
        name, *attributes = _ACTIVATIONS[kind]
        yield name, tuple(getattr(layer, each) for each in (*attributes, "inplace"))
    elif kind is nn.LocalResponseNorm:
        yield "local_response_norm", (layer.size, layer.alpha, layer.beta, layer.k)
    elif kind in _BATCH_NORM_RANKS:
        statistics = layer.running_mean, layer.running_var
        is_fixed = not layer.training and all(each is not None for each in statistics)
        if is_fixed and rank in _BATCH_NORM_RANKS[kind]:
            yield "batch_norm", (*statistics, layer.weight, layer.bias, False, 0.0, layer.eps)
    elif "transpose" not in _CONVOLUTIONS[kind]:
        padding = layer.padding
        if layer.padding_mode != "zeros":
            yield "pad", (tuple(layer._reversed_padding_repeated_twice), layer.padding_mode)
            padding = (0,) * len(layer.kernel_size)
        options = layer.stride, padding, layer.dilation, layer.groups
        yield _CONVOLUTIONS[kind], (layer.weight, layer.bias, *options), _aten(layer, padding)
    elif layer.padding_mode == "zeros":
        args = layer.weight, layer.bias, layer.stride, layer.padding, layer.output_padding
        yield (
            _CONVOLUTIONS[kind],
            (*args, layer.groups, layer.dilation),
            _aten(layer, layer.padding),
        )


def _aten(layer: nn.Module, padding: Any) -> tuple[Any, ...] | None:
    """None unless each option has a number for each axis."""
    options = layer.stride, padding, layer.dilation
    if all(type(each) is tuple and len(each) == layer.weight.dim() - 2 for each in options):
        return *options, layer.transposed, layer.output_padding, layer.groups
    return None


def is_shipped(function: Any) -> bool:
    """A wrapper may borrow a function's name and module, but not its globals."""
    if inspect.isfunction(function):
        home = function.__globals__.get("__name__", "")
        return home.startswith(("torch.nn.", "torch._tensor", converted.__name__))
    return isinstance(
        function,
        (types.BuiltinFunctionType, types.MethodDescriptorType, types.WrapperDescriptorType),
    )


def is_literal(value: Any) -> bool:
    """Whether it is of a simple type that cannot change."""
    return all(map(is_literal, value)) if type(value) is tuple else type(value) in _LITERALS


def _is_plain(value: Any) -> bool:
    return is_ordinary(value) if isinstance(value, Tensor) else is_literal(value)
