"""The gradients of convolution and of transposed convolution."""

import functools
from collections.abc import Iterable, Sequence
from typing import SupportsIndex

from . import _native, _options, _post_ops
from ._types import Algorithm, Array, DType, ExplicitPadding, Out, Padding, PerAxis, PostOp

# Layers are cached for their plans; they hold no weights. lru_cache relies on the GIL, so a fork
# leaves no lock held.
_training_conv = functools.lru_cache(maxsize=256)(_native.TrainingConv)


def conv_backward_data(
    grad_out: Array,
    w: Array,
    input_shape: Sequence[SupportsIndex],
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    algorithm: Algorithm = "auto",
    post_ops: Iterable[PostOp] = (),
    dtype: DType | None = None,
    out: Out | None = None,
) -> Out:
    """The gradient of x in `conv(x, w)`, given that of the result and the shape of x.

    It goes into `out` or a new array with grad_out's layout and type. The options are those of the
    forward call, but `post_ops` must be empty.
    """
    _require_none(post_ops)
    options = _options.conv(stride, padding, dilation, groups, algorithm)
    return _backward_data(grad_out, w, input_shape, options, out, dtype)


def conv_backward_weights(
    grad_out: Array,
    x: Array,
    weight_shape: Sequence[SupportsIndex],
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    algorithm: Algorithm = "auto",
    post_ops: Iterable[PostOp] = (),
    dtype: DType | None = None,
    out: Out | None = None,
    bias_out: Array | None = None,
) -> Out:
    """The gradient of w in `conv(x, w)`, given that of the result and the shape of w.

    It goes into `out` or a new C-contiguous array, and the bias's gradient into `bias_out`.
    The options are as in `conv_backward_data`.
    """
    _require_none(post_ops)
    options = _options.conv(stride, padding, dilation, groups, algorithm)
    return _backward_weights(grad_out, x, weight_shape, options, out, dtype, bias_out)


def conv_transpose_backward_data(
    grad_out: Array,
    w: Array,
    input_shape: Sequence[SupportsIndex],
    *,
    stride: PerAxis = 1,
    padding: ExplicitPadding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    algorithm: Algorithm = "auto",
    post_ops: Iterable[PostOp] = (),
    output_padding: PerAxis = 0,
    dtype: DType | None = None,
    out: Out | None = None,
) -> Out:
    """As `conv_backward_data`, for `conv_transpose(x, w)`."""
    _require_none(post_ops)
    options = _options.conv(stride, padding, dilation, groups, algorithm, True, output_padding)
    return _backward_data(grad_out, w, input_shape, options, out, dtype)


def conv_transpose_backward_weights(
    grad_out: Array,
    x: Array,
    weight_shape: Sequence[SupportsIndex],
    *,
    stride: PerAxis = 1,
    padding: ExplicitPadding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    algorithm: Algorithm = "auto",
    post_ops: Iterable[PostOp] = (),
    output_padding: PerAxis = 0,
    dtype: DType | None = None,
    out: Out | None = None,
    bias_out: Array | None = None,
) -> Out:
    """As `conv_backward_weights`, for `conv_transpose(x, w)`."""
    _require_none(post_ops)
    options = _options.conv(stride, padding, dilation, groups, algorithm, True, output_padding)
    return _backward_weights(grad_out, x, weight_shape, options, out, dtype, bias_out)


def _backward_data(
    grad_out: Array,
    w: Array,
    input_shape: object,
    options: _options.ConvOptions,
    out: Out | None,
    dtype: DType | None,
) -> Out:
    layer = _training_conv(_native.weight_shape(w), options)
    return layer.backward_data(grad_out, w, _options.shape("input_shape", input_shape), out, dtype)


def _backward_weights(
    grad_out: Array,
    x: Array,
    weight_shape: object,
    options: _options.ConvOptions,
    out: Out | None,
    dtype: DType | None,
    bias_out: Array | None,
) -> Out:
    shape = _options.shape("weight_shape", weight_shape)
    return _training_conv(shape, options).backward_weights(grad_out, x, shape, out, dtype, bias_out)


def _require_none(post_ops: Iterable[PostOp]) -> None:
    """Refuses post-ops. Gradients have the keyword so that they can share `conv`'s options."""
    is_default = isinstance(post_ops, tuple) and not post_ops
    if not is_default and _post_ops.parse(post_ops):
        raise ValueError(
            "conv: a gradient takes no post_ops, since their derivatives need values that the "
            "forward call does not keep; apply those derivatives to grad_out first"
        )
