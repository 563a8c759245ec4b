"""Stand-ins for functions of torch.nn.functional. Each passes on to PyTorch what it cannot do."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.compiler import is_compiling

from .._host import (
    PLAIN_TENSORS,
    has_channels_innermost,
    is_channels_last,
    is_observed,
    is_observed_in_graph,
    is_ordinary,
    is_plain_execution,
)
from . import _norms, _operators
from ._provisional import Provisional, as_they_are, is_readable, may_be_provisional, provisional

_has_onednn = torch._C._get_mkldnn_enabled


def convolve_quickly(
    x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any
) -> Tensor | None:
    """The usual call without autograd, or else None. The library does most of the checking."""
    if (
        type(x) is not Tensor
        or type(weight) not in PLAIN_TENSORS
        or (bias is not None and type(bias) not in PLAIN_TENSORS)
        or torch.is_grad_enabled()
        or not is_plain_execution()
        or not x.is_cpu
    ):
        return None
    try:
        layer = _operators.cached_layer(weight.shape, *options)
        channels_last = None  # In the usual case, the library can tell sooner.
        if len(options[0]) != 2 or not _has_onednn():
            channels_last = _gives_channels_last(x, weight, options)
            if channels_last and options[1] == "same":
                return None  # Padding a copy of x, as PyTorch may, can change the layout.
        return layer.torch_forward(x, weight, bias, channels_last, torch.get_num_threads())
    except (TypeError, ValueError, IndexError, RuntimeError):
        return None


def _gives_channels_last(x: Tensor, weight: Tensor, options: tuple[Any, ...]) -> bool:
    """Whether PyTorch's own result and gradients would be, given aten::convolution's options."""
    of_x = type(x) is not Provisional and has_channels_innermost(x)
    of_weight = has_channels_innermost(weight)
    if not (of_x or of_weight):
        return False
    rank = x.dim()
    if rank == 3:  # It makes the input contiguous first.
        return of_weight or x.is_contiguous()
    if is_compiling() or (rank == 4 and _has_onednn()):
        return True
    # Some of the kernels that stand in for oneDNN's know only channels-first.
    backend = torch._C._select_conv_backend(x, weight, None, *options)
    layout = torch._C._conv_determine_backend_memory_format(x, weight, backend)
    return layout != torch.contiguous_format


def _per_axis(option: Any, axes: int) -> tuple[int, ...]:
    if type(option) is tuple and len(option) == axes:
        return option
    entries = tuple(option) if isinstance(option, (tuple, list)) else (option,)
    return entries * axes if len(entries) == 1 else entries


def _convolve(
    axes: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    output_padding: Any,
    groups: int,
) -> Tensor | None:
    """None if it is for PyTorch to do. An `output_padding` makes it transposed."""
    is_compiled = is_compiling()
    transposed = output_padding is not None
    if not (is_readable(x) and is_ordinary(weight) and (bias is None or is_ordinary(bias))):
        return None
    rank = x.dim()
    if (
        weight.dim() != axes + 2
        or not 0 < rank - axes <= 2
        or (is_observed_in_graph() if is_compiled else is_observed())
    ):
        return None
    if torch.is_autocast_enabled("cpu"):
        dtype = torch.get_autocast_dtype("cpu")
        x, weight, bias = x.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype)
    if weight.dtype is not x.dtype or (bias is not None and bias.dtype is not x.dtype):
        return None

    stride, dilation = _per_axis(stride, axes), _per_axis(dilation, axes)
    if rank == axes + 1:
        x = x.unsqueeze(0)
    if padding == "same" and not transposed and stride == (1,) * axes:
        x, padding = _pad_to_same(x, weight, dilation)
    elif padding == "valid" and not transposed:
        padding = 0
    elif isinstance(padding, str):
        return None

    extra = _per_axis(output_padding, axes) if transposed else (0,) * axes
    options = stride, _per_axis(padding, axes), dilation, transposed, extra, groups
    if is_compiled:
        channels_last = _gives_channels_last(x, weight, options)
        y = _operators.ops.convolution.default(x, weight, bias, *options, channels_last)
    else:
        y = _convolve_eagerly(x, weight, bias, options)
    return y.squeeze(0) if rank == axes + 1 else y


def _convolve_eagerly(
    x: Tensor, weight: Tensor, bias: Tensor | None, options: tuple[Any, ...]
) -> Tensor:
    with as_they_are(x):
        channels_last = _gives_channels_last(x, weight, options)
        is_provisional = (
            not channels_last
            and (is_channels_last(x) or is_channels_last(weight))
            and _operators.is_recorded(x, weight, bias)
            and may_be_provisional()
        )
        options = *options, channels_last or is_provisional
        y = _operators.Convolution.apply(x, weight, bias, options, is_provisional)
    return provisional(y) if is_provisional else y


def _pad_to_same(x: Tensor, weight: Tensor, dilation: tuple[int, ...]) -> tuple[Tensor, Any]:
    """The operator pads both sides alike, so an odd element is added here."""
    totals = [step * (taps - 1) for step, taps in zip(dilation, weight.shape[2:], strict=True)]
    if any(total % 2 for total in totals):
        x = F.pad(x, [side for total in reversed(totals) for side in (0, total % 2)])
    return x, tuple(total // 2 for total in totals)


def _conv(axes: int, original: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        y = _convolve(axes, input, weight, bias, stride, padding, dilation, None, groups)
        return original(input, weight, bias, stride, padding, dilation, groups) if y is None else y

    return conv


def _conv_transpose(axes: int, original: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def conv_transpose(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        dilation: Any = 1,
    ) -> Tensor:
        y = _convolve(axes, input, weight, bias, stride, padding, dilation, output_padding, groups)
        if y is None:
            return original(input, weight, bias, stride, padding, output_padding, groups, dilation)
        return y

    return conv_transpose


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    is_compiled = is_compiling()
    if type(input) is Provisional:
        input = input.contiguous()
    if (
        not is_ordinary(input)
        or not (3 <= input.dim() <= 5 and input.numel() > 0)
        or (is_observed_in_graph() if is_compiled else is_observed())
        # Autocast widens one step of PyTorch's formula, and so its result.
        or (input.dtype is not torch.float32 and torch.is_autocast_enabled("cpu"))
    ):
        return F.local_response_norm(input, size, alpha, beta, k)
    if is_compiled:
        operator = _operators.ops.lrn.default
    elif torch.is_grad_enabled() and input.requires_grad:
        operator = _operators.Lrn.apply
    else:
        operator = _operators.lrn
    return operator(input, size, alpha, beta, k)


# By the number of spatial axes.
CONV = {axes: _conv(axes, getattr(F, f"conv{axes}d")) for axes in (1, 2, 3)}
CONV_TRANSPOSE = {
    axes: _conv_transpose(axes, getattr(F, f"conv_transpose{axes}d")) for axes in (1, 2, 3)
}

# By what they stand in for.
STAND_INS: dict[Any, Callable[..., Tensor]] = {
    **{getattr(F, f"conv{axes}d"): function for axes, function in CONV.items()},
    **{getattr(F, f"conv_transpose{axes}d"): function for axes, function in CONV_TRANSPOSE.items()},
    F.local_response_norm: local_response_norm,
    F.group_norm: _norms.group_norm,
    F.instance_norm: _norms.instance_norm,
}
