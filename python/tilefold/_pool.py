"""Pooling and its gradients."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import SupportsIndex

from . import _native, _options, _post_ops
from ._types import Array, DType, ExplicitPadding, KernelSize, Out, PerAxis, PostOp

# Layers are cached by their options and post-ops. Operands come with each call, so keys can hash.
_layer: Callable[..., _native.Pool] = functools.lru_cache(maxsize=256)(_native.Pool)


def max_pool(
    x: Array,
    kernel_size: KernelSize,
    *,
    stride: PerAxis | None = None,
    padding: ExplicitPadding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    post_ops: Iterable[PostOp] = (),
    dtype: DType | None = None,
    out: Out | None = None,
) -> Out:
    """Each window's maximum, into `out` or a new array with x's layout and type.

    The options mean what they mean in PyTorch.

    Args:
        x: of shape (N, C, *spatial), with one to three spatial axes.
        kernel_size: an int, or one for each spatial axis. None is a whole axis.
        stride: by default, the kernel's size.
        padding: an int, or for each axis an int or a (before, after) pair.
        post_ops: as in `conv`.
    """
    options = parse("max", kernel_size, stride, padding, dilation, ceil_mode)
    return _forward(x, options, post_ops, out, dtype)


def avg_pool(
    x: Array,
    kernel_size: KernelSize,
    *,
    stride: PerAxis | None = None,
    padding: ExplicitPadding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    post_ops: Iterable[PostOp] = (),
    dtype: DType | None = None,
    out: Out | None = None,
) -> Out:
    """As `max_pool`, for the mean. `avg_pool(x, None)` is global average pooling."""
    options = parse(average(count_include_pad), kernel_size, stride, padding, dilation, ceil_mode)
    return _forward(x, options, post_ops, out, dtype)


def max_pool_backward(
    grad_out: Array,
    x: Array,
    kernel_size: KernelSize,
    *,
    stride: PerAxis | None = None,
    padding: ExplicitPadding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    dtype: DType | None = None,
    out: Out | None = None,
) -> Out:
    """The gradient of x in `max_pool`, into `out` or a new array with x's layout and type."""
    options = parse("max", kernel_size, stride, padding, dilation, ceil_mode)
    return _layer(options, ()).max_backward(grad_out, x, out, dtype)


def avg_pool_backward(
    grad_out: Array,
    input_shape: Sequence[SupportsIndex],
    kernel_size: KernelSize,
    *,
    stride: PerAxis | None = None,
    padding: ExplicitPadding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    dtype: DType | None = None,
    out: Out | None = None,
) -> Out:
    """The gradient of x in `avg_pool`, into `out` or a new array like grad_out but for its size."""
    options = parse(average(count_include_pad), kernel_size, stride, padding, dilation, ceil_mode)
    shape = _options.shape("input_shape", input_shape, "pool")
    return _layer(options, ()).avg_backward(grad_out, shape, out, dtype)


def average(count_include_pad: object) -> str:
    counts_padding = _options.flag("count_include_pad", count_include_pad, "pool")
    return "average_with_padding" if counts_padding else "average"


def parse(
    kind: str, size: object, stride: object, padding: object, dilation: object, ceil_mode: object
) -> _options.PoolOptions:
    rounds_up = _options.flag("ceil_mode", ceil_mode, "pool")
    return _options.pool(kind, size, stride, padding, dilation, rounds_up)


def _forward(
    x: Array,
    options: _options.PoolOptions,
    post_ops: Iterable[PostOp],
    out: Out | None,
    dtype: DType | None,
) -> Out:
    if isinstance(post_ops, tuple) and not post_ops:
        return _layer(options, ()).forward(x, (), out, dtype)
    post_ops, operands = _post_ops.detach_operands(post_ops, "pool")
    steps = tuple(_post_ops.parse(post_ops, "pool"))
    if out is None and any(step.kind == _post_ops.SUM for step in steps):
        raise ValueError("pool: the post-op 'sum' adds what the output held, so it needs out=")
    return _layer(options, steps).forward(x, operands, out, dtype)
