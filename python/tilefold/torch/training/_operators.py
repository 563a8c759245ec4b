"""torch.ops.tilefold: convolution and LRN for weights that change, with their gradients."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.compiler import is_compiling

from ... import _lrn, _native, _options
from .._host import has_tangents, is_observed
from ._memory import empty_like, on_huge_pages
from ._provisional import as_they_are, is_readable, provisional

Axes = Sequence[int]

# They are aten::convolution's. A flag names the result's layout, since a compiler may change the
# strides of the arguments.
_OPTIONS = (
    "int[] stride, int[] padding, int[] dilation, bool transposed, int[] output_padding, "
    "int groups, bool channels_last"
)
_LRN_OPTIONS = "int size, float alpha, float beta, float k"
library = torch.library.Library("tilefold", "DEF")
ops = torch.ops.tilefold


@functools.lru_cache(maxsize=1024)
def cached_layer(
    shape: Axes,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> _native.TrainingConv:
    parsed = _options.conv(stride, padding, dilation, groups, "auto", transposed, output_padding)
    return _native.TrainingConv(shape, parsed)


def _layer(weight: Tensor, options: tuple[Any, ...]) -> _native.TrainingConv:
    if type(options[0]) is list:  # As the dispatcher hands them over.
        options = tuple(tuple(option) if type(option) is list else option for option in options)
    return cached_layer(weight.shape, *options[:-1])


def is_recorded(*arguments: Tensor | None) -> bool:
    """Whether autograd records a call with these arguments."""
    return torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in arguments)


def is_differentiated() -> bool:
    """Whether a backward pass needs derivatives of its own."""
    return torch.is_grad_enabled() or has_tangents()


def is_watched(grad: Tensor) -> bool:
    """Whether a mode or a subclass must see PyTorch's operators in a backward pass."""
    return not is_compiling() and (is_observed() or not is_readable(grad))


def _pytorch_gradients(
    grad: Tensor, x: Tensor, weight: Tensor, options: Sequence[Any], wanted: Sequence[bool]
) -> tuple[Tensor, Tensor, Tensor]:
    return torch.ops.aten.convolution_backward(
        grad, x, weight, [grad.shape[1]], *options[:-1], wanted
    )


# Where the library refuses, PyTorch either knows what to do or has the error that callers expect.
def convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    try:
        layer = _layer(weight, options)
        return layer.torch_forward(x, weight, bias, options[-1], torch.get_num_threads())
    except (TypeError, ValueError):
        y = torch.convolution(x, weight, bias, *options[:-1])
        return empty_like(y, options[-1]).copy_(y)


def _empty_output(x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    y = torch.convolution(x, weight, bias, *options[:-1])
    return empty_like(y, options[-1])


def _input_gradient(grad: Tensor, x: Tensor, weight: Tensor, *options: Any) -> Tensor:
    result = on_huge_pages(_empty_input_gradient(grad, x, weight, *options))
    try:
        layer = _layer(weight, options)
        return layer.backward_data(grad, weight, x.shape, result, None, torch.get_num_threads())
    except (TypeError, ValueError):
        return result.copy_(_pytorch_gradients(grad, x, weight, options, (True, False, False))[0])


def _empty_input_gradient(grad: Tensor, x: Tensor, weight: Tensor, *options: Any) -> Tensor:
    return empty_like(x, options[-1])


def _weight_gradients(
    grad: Tensor, x: Tensor, weight: Tensor, has_bias: bool, *options: Any
) -> tuple[Tensor, Tensor]:
    result, of_bias = _empty_weight_gradients(grad, x, weight, has_bias, *options)
    try:
        _layer(weight, options).backward_weights(
            grad,
            x,
            weight.shape,
            on_huge_pages(result),
            None,
            of_bias if has_bias else None,
            torch.get_num_threads(),
        )
    except (TypeError, ValueError):
        _, of_weight, summed = _pytorch_gradients(grad, x, weight, options, (False, True, has_bias))
        result.copy_(of_weight)
        if has_bias:
            of_bias.copy_(summed)
    return result, of_bias


def _empty_weight_gradients(
    grad: Tensor, x: Tensor, weight: Tensor, has_bias: bool, *options: Any
) -> tuple[Tensor, Tensor]:
    return empty_like(weight, options[-1]), weight.new_empty(grad.shape[1] if has_bias else 0)


def _convolution_gradients(
    ctx: Any, grad: Tensor, x: Tensor, weight: Tensor, in_pytorch: bool
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    wanted = ctx.needs_input_grad[:3]
    of_x = of_weight = of_bias = None
    if in_pytorch:
        of_x, of_weight, of_bias = _pytorch_gradients(grad, x, weight, ctx.options, wanted)
    else:
        if wanted[0]:
            of_x = ops.convolution_input_gradient.default(grad, x, weight, *ctx.options)
        if wanted[1]:
            of_weight, of_bias = ops.convolution_weight_gradients.default(
                grad, x, weight, wanted[2], *ctx.options
            )
        elif wanted[2]:
            of_bias = grad.sum([0, *range(2, grad.dim())])
    return of_x, of_weight, of_bias if wanted[2] else None


def _save_convolution(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, weight, _, *ctx.options = inputs
    ctx.save_for_backward(x, weight)


def _convolution_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    x, weight = ctx.saved_tensors
    gradients = _convolution_gradients(ctx, grad, x, weight, is_differentiated())
    return *gradients, *[None] * len(ctx.options)


class Convolution(torch.autograd.Function):
    """The operator without the dispatcher, which takes several times as long as a small layer.

    The gradients are provisional if the result is.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, options: Any, is_provisional: bool
    ) -> Tensor:
        ctx.options, ctx.is_provisional = options, is_provisional
        ctx.save_for_backward(x, weight)
        return convolution(x, weight, bias, *options)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        if is_differentiated() or is_watched(grad):
            return *_convolution_gradients(ctx, grad, x, weight, True), None, None
        with as_they_are(grad, x):
            gradients = _convolution_gradients(ctx, grad, x, weight, False)
        for gradient in gradients[:2]:
            if ctx.is_provisional and gradient is not None:
                provisional(gradient)
        return *gradients, None, None


def _lrn_layer(size: int, alpha: float, beta: float, k: float) -> _native.Lrn:
    return _lrn.layer(size, alpha, beta, k, False, "pytorch")


def _empty_quotient(tensor: Tensor, *others: Any) -> Tensor:
    """PyTorch's LRN, and so its gradient, divides by a contiguous tensor. That sets the layout."""
    if tensor.is_contiguous():
        return torch.empty_like(tensor, memory_format=torch.contiguous_format)
    if 0 in tensor.stride():  # The divisor orders the axes that are broadcast.
        return tensor / tensor.new_empty(tensor.shape)
    return torch.empty_like(tensor)


def lrn(x: Tensor, *options: Any) -> Tensor:
    result = _empty_quotient(x)
    try:
        return _lrn_layer(*options).forward(x, result, None, torch.get_num_threads())
    except (TypeError, ValueError):
        return result.copy_(F.local_response_norm(x, *options))


def _lrn_gradient(grad: Tensor, x: Tensor, *options: Any) -> Tensor:
    result = _empty_quotient(grad)
    try:
        return _lrn_layer(*options).backward(grad, x, result, None, torch.get_num_threads())
    except (TypeError, ValueError):
        return result.copy_(_pytorch_lrn_gradient(grad, x, *options))


def _pytorch_lrn_gradient(
    grad: Tensor, x: Tensor, size: int, alpha: float, beta: float, k: float
) -> Tensor:
    """Written out, since a nested backward pass would run the hooks of x again."""

    def window_mean(values: Tensor, before: int) -> Tensor:
        padded = F.pad(values, (0, 0) * (x.dim() - 2) + (before, size - 1 - before))
        return padded.unfold(1, size, 1).mean(-1)

    base = k + alpha * window_mean(x * x, size // 2)
    direct = grad / base**beta
    return direct - 2 * alpha * beta * x * window_mean(direct * x / base, (size - 1) // 2)


def _save_lrn(ctx: Any, inputs: tuple[Any, ...], output: Tensor | None) -> None:
    x, *ctx.options = inputs
    ctx.save_for_backward(x)


def _lrn_backward(ctx: Any, grad: Tensor, in_pytorch: bool = False) -> tuple[Tensor | None, ...]:
    (x,) = ctx.saved_tensors
    in_pytorch = in_pytorch or is_differentiated()
    gradient = _pytorch_lrn_gradient if in_pytorch else ops.lrn_gradient.default
    return gradient(grad, x, *ctx.options), *[None] * len(ctx.options)


class Lrn(torch.autograd.Function):
    """The operator without the dispatcher."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        _save_lrn(ctx, inputs, None)
        return lrn(*inputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return _lrn_backward(ctx, grad, is_watched(grad))


def define(name: str, schema: str, kernel: Any, empty: Any) -> None:
    library.define(name + schema, tags=[torch.Tag.needs_fixed_stride_order])
    library.impl(name, kernel, "CPU")
    torch.library.register_fake(f"tilefold::{name}", empty, lib=library)


define(
    "convolution",
    f"(Tensor x, Tensor weight, Tensor? bias, {_OPTIONS}) -> Tensor",
    convolution,
    _empty_output,
)
define(
    "convolution_input_gradient",
    f"(Tensor grad, Tensor x, Tensor weight, {_OPTIONS}) -> Tensor",
    _input_gradient,
    _empty_input_gradient,
)
define(
    "convolution_weight_gradients",
    f"(Tensor grad, Tensor x, Tensor weight, bool has_bias, {_OPTIONS}) -> (Tensor, Tensor)",
    _weight_gradients,
    _empty_weight_gradients,
)
define("lrn", f"(Tensor x, {_LRN_OPTIONS}) -> Tensor", lrn, _empty_quotient)
define(
    "lrn_gradient",
    f"(Tensor grad, Tensor x, {_LRN_OPTIONS}) -> Tensor",
    _lrn_gradient,
    _empty_quotient,
)
torch.library.register_autograd(
    "tilefold::convolution", _convolution_backward, setup_context=_save_convolution, lib=library
)
torch.library.register_autograd(
    "tilefold::lrn", _lrn_backward, setup_context=_save_lrn, lib=library
)
