"""What lies between a U-Net's layers: PyTorch's own kernels, but with results on huge pages.

These take only large channels-last tensors. They give None for any call that is not the usual one.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .._host import has_tangents, is_channels_last, is_observed
from ._memory import empty_like, on_huge_pages

_LARGE_BYTES = 4 << 20
_aten = torch.ops.aten


def _is_large(tensor: Tensor) -> bool:
    return tensor.nbytes >= _LARGE_BYTES and is_channels_last(tensor)


def _new_like(tensor: Tensor) -> Tensor:
    return on_huge_pages(empty_like(tensor, True))


def _is_plain_backward(grad: Tensor) -> bool:
    """Whether an operator may be given its result, which most tools that watch it forbid."""
    is_wrapped = torch._C._dispatch_isTensorSubclassLike(grad)
    return not (torch.is_grad_enabled() or has_tangents() or is_observed() or is_wrapped)


class _Rectifier(torch.autograd.Function):
    """ReLU, if the slope is None, or else leaky ReLU."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, slope: float | None, inplace: bool) -> Tensor:
        y = x if inplace else _new_like(x)
        if slope is None:
            torch.clamp_min(x, 0, out=y)
        else:
            _aten.leaky_relu.out(x, slope, out=y)
        if inplace:
            ctx.mark_dirty(x)
        ctx.slope = slope
        ctx.save_for_backward(y if inplace or slope is None else x)  # Just as PyTorch does.
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (signs,) = ctx.saved_tensors
        with torch._C.DisableTorchFunctionSubclass():  # Either may be provisional.
            operator = _aten.threshold_backward if ctx.slope is None else _aten.leaky_relu_backward
            arguments = grad, signs, *([0] if ctx.slope is None else [ctx.slope, False])
            if _is_plain_backward(grad) and is_channels_last(signs):
                return operator.grad_input(*arguments, grad_input=_new_like(signs)), None, None
            return operator.default(*arguments), None, None


def _relu(input: Tensor, inplace: bool = False) -> Tensor | None:
    return _Rectifier.apply(input, None, inplace) if _is_large(input) else None


def _leaky_relu(
    input: Tensor, negative_slope: float = 0.01, inplace: bool = False
) -> Tensor | None:
    is_usual = _is_large(input) and isinstance(negative_slope, float) and negative_slope >= 0
    return _Rectifier.apply(input, negative_slope, inplace) if is_usual else None


class _Concatenation(torch.autograd.Function):
    """Along the channels."""

    @staticmethod
    def forward(ctx: Any, *parts: Tensor) -> Tensor:
        ctx.channels = [part.shape[1] for part in parts]
        shape = parts[0].shape[0], sum(ctx.channels), *parts[0].shape[2:]
        return torch.cat(parts, 1, out=_new_like(parts[0].new_empty(()).expand(shape)))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        with torch._C.DisableTorchFunctionSubclass():
            return grad.split(ctx.channels, 1)


def _cat(tensors: Sequence[Tensor], dim: int = 0, **others: Any) -> Tensor | None:
    kinds = {(each.dtype, each.shape[:1], each.shape[2:]) for each in tensors}
    is_usual = dim == 1 and not others and len(kinds) == 1 and all(map(_is_large, tensors))
    return _Concatenation.apply(*tensors) if is_usual else None


# By what they stand in for.
ON_HUGE_PAGES: dict[Any, Callable[..., Tensor | None]] = {
    F.relu: _relu,
    F.leaky_relu: _leaky_relu,
    torch.cat: _cat,
}
