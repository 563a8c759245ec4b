"""Instance and group norm with their gradients: the operators, and the stand-ins that call them."""

import functools
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.compiler import is_compiling

from ... import _native
from .._host import is_channels_last, is_observed, is_observed_in_graph, is_ordinary
from ._memory import empty_like, on_huge_pages
from ._operators import define, is_differentiated, is_recorded, is_watched, library, ops
from ._provisional import (
    Provisional,
    as_they_are,
    is_readable,
    may_be_provisional,
    provisional,
    settle,
)

_OPTIONS = "int groups, float eps, bool channels_last"

# PyTorch's group norm loses a bit each time that a mean doubles against its standard deviation.
_MOST_DEVIATIONS = 16

_layer = functools.lru_cache(maxsize=256)(_native.GroupNorm)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    y = _normalise(input, num_groups, weight, bias, eps)
    return F.group_norm(input, num_groups, weight, bias, eps) if y is None else y


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if use_input_stats and running_mean is None and running_var is None:
        y = _normalise(input, None, weight, bias, eps)
        if y is not None:
            return y
    return F.instance_norm(
        input, running_mean, running_var, weight, bias, use_input_stats, momentum, eps
    )


def _normalise(
    x: Tensor, groups: int | None, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor | None:
    """None if it is for PyTorch to do. With no `groups`, it is an instance norm."""
    if not (is_readable(x) and _suits(x, groups, weight, bias, eps)):
        return None
    records = is_recorded(x, weight, bias)
    if is_compiling():
        # Without gradients, a compiler can fuse PyTorch's operator with its neighbours.
        channels_last = groups is not None and is_channels_last(x)
        if not records or (groups and not channels_last) or is_observed_in_graph():
            return None
        return ops.group_norm.default(x, weight, bias, groups or x.shape[1], eps, channels_last)[0]
    if is_observed():
        return None
    if groups and (y := _pytorch_group_norm(x, groups, weight, bias, eps)) is not None:
        return y
    with as_they_are(x):
        # PyTorch's group norm keeps its input's layout, but its instance norm does not.
        is_last = is_channels_last(x)
        channels_last = is_last and groups is not None and type(x) is not Provisional
        is_provisional = is_last and not channels_last and records and may_be_provisional()
        options = groups or x.shape[1], eps, channels_last or is_provisional
        try:
            if not records:
                return _forward(x, weight, bias, *options)[0]
            y = GroupNorm.apply(x, weight, bias, options, is_provisional)
            return provisional(y) if is_provisional else y
        except (TypeError, ValueError):
            return None


def _pytorch_group_norm(
    x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor | None:
    """It is the faster on channels-first tensors. None for others, or if it was inaccurate."""
    # A checkpoint must save the same tensors when it runs again, though x may be settled by then.
    if type(x) is Provisional and _has_saved_tensor_hooks():
        settle(x)
    if type(x) is Provisional or is_channels_last(x):
        return None
    batch, channels, *image = x.shape
    sizes = batch, channels, math.prod(image), groups
    parameters = (each if each is None else each.contiguous() for each in (weight, bias))
    y, mean, factor = torch.native_group_norm(x.contiguous(), *parameters, *sizes, eps)
    deviations = mean.detach() * factor.detach()
    return y if deviations.abs_().max().item() <= _MOST_DEVIATIONS else None


def _has_saved_tensor_hooks() -> bool:
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks("they are in use"):
            return False
    except RuntimeError:
        return True


def _suits(
    x: Tensor, groups: int | None, weight: Tensor | None, bias: Tensor | None, eps: float
) -> bool:
    """Whether it is a usual call. PyTorch has its own results or errors for the others."""
    if not (3 <= x.dim() <= 5 and x.numel() > 0 and isinstance(eps, float) and 0 < eps < math.inf):
        return False
    channels = x.shape[1]
    if groups is None:
        groups = channels
    elif not (isinstance(groups, int) and groups > 0 and channels % groups == 0):
        return False
    if x.numel() == x.shape[0] * channels:  # PyTorch is faster on a single pixel.
        return False
    if weight is None:
        return bias is None
    return all(
        is_ordinary(each) and each.shape == (channels,) and each.dtype == weight.dtype
        for each in ([weight] if bias is None else [weight, bias])
    ) and weight.dtype in (x.dtype, torch.float32)


def _forward(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *options: Any
) -> tuple[Tensor, Tensor]:
    y, statistics = _empty_results(x, weight, bias, *options)
    layer = _layer(*options[:-1])
    layer.forward(x, weight, bias, on_huge_pages(y), statistics, torch.get_num_threads())
    return y, statistics


def _empty_results(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *options: Any
) -> tuple[Tensor, Tensor]:
    return empty_like(x, options[-1]), x.new_empty((3, *x.shape[:2]), dtype=torch.float32)


def _gradients(
    grad: Tensor, x: Tensor, weight: Tensor | None, statistics: Tensor, *options: Any
) -> tuple[Tensor, Tensor, Tensor]:
    of_x, of_weight, of_bias = _empty_gradients(grad, x, weight, statistics, *options)
    results = on_huge_pages(of_x), of_weight, of_bias
    _layer(*options[:-1]).backward(grad, x, weight, statistics, *results, torch.get_num_threads())
    return results


def _empty_gradients(
    grad: Tensor, x: Tensor, weight: Tensor | None, statistics: Tensor, *options: Any
) -> tuple[Tensor, Tensor, Tensor]:
    like = statistics if weight is None else weight
    return empty_like(x, options[-1]), like.new_empty(x.shape[1]), like.new_empty(x.shape[1])


def _pytorch_gradients(
    grad: Tensor, x: Tensor, weight: Tensor | None, groups: int, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Written out, since a nested backward pass would run the hooks of x again."""
    shape = x.shape[0], groups, x.shape[1] // groups, -1
    values, grad = x.float().reshape(shape), grad.float().reshape(shape)
    variance, mean = torch.var_mean(values, (2, 3), correction=0, keepdim=True)
    factor = (variance + eps).rsqrt()
    unit = (values - mean) * factor
    scaled = grad if weight is None else grad * weight.reshape(groups, -1, 1)
    slope = (scaled * unit).mean((2, 3), keepdim=True)
    of_x = (scaled - scaled.mean((2, 3), keepdim=True) - unit * slope) * factor
    return of_x.reshape(x.shape), (grad * unit).sum((0, 3)).flatten(), grad.sum((0, 3)).flatten()


def _wanted(ctx: Any, gradients: tuple[Tensor, ...]) -> list[Tensor | None]:
    pairs = zip(gradients, ctx.needs_input_grad, strict=False)
    return [gradient if is_wanted else None for gradient, is_wanted in pairs]


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    x, weight, _, *ctx.options = inputs
    ctx.save_for_backward(x, weight, output[1])


def _backward(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    x, weight, statistics = ctx.saved_tensors
    if is_differentiated():
        gradients = _pytorch_gradients(grad, x, weight, *ctx.options[:-1])
    else:
        gradients = ops.group_norm_gradients.default(grad, x, weight, statistics, *ctx.options)
    return *_wanted(ctx, gradients), None, None, None


class GroupNorm(torch.autograd.Function):
    """The operator without the dispatcher. The input's gradient is provisional if the result is."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        options: Any,
        is_provisional: bool,
    ) -> Tensor:
        ctx.is_provisional = is_provisional
        results = _forward(x, weight, bias, *options)
        _save(ctx, (x, weight, bias, *options), results)
        return results[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, statistics = ctx.saved_tensors
        if is_differentiated() or is_watched(grad):
            return *_wanted(ctx, _pytorch_gradients(grad, x, weight, *ctx.options[:-1])), None, None
        with as_they_are(grad, x):
            gradients = ops.group_norm_gradients.default(grad, x, weight, statistics, *ctx.options)
        if ctx.is_provisional:
            provisional(gradients[0])
        return *_wanted(ctx, gradients), None, None


define(
    "group_norm",
    f"(Tensor x, Tensor? weight, Tensor? bias, {_OPTIONS}) -> (Tensor, Tensor)",
    _forward,
    _empty_results,
)
define(
    "group_norm_gradients",
    f"(Tensor grad, Tensor x, Tensor? weight, Tensor statistics, {_OPTIONS})"
    " -> (Tensor, Tensor, Tensor)",
    _gradients,
    _empty_gradients,
)
torch.library.register_autograd("tilefold::group_norm", _backward, setup_context=_save, lib=library)
