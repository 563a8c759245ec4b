"""Convolution and transposed convolution, as layers and as functions."""

from collections.abc import Iterable

from . import _native, _options, _post_ops
from ._types import (
    Algorithm,
    Array,
    DType,
    ExplicitPadding,
    Operand,
    Out,
    Padding,
    PerAxis,
    PostOp,
    Scale,
    ZeroPoint,
)


# Calls go straight to the native base class: a Python frame would double a tiny layer's time.
class Conv(_native.Layer):
    """A convolution that holds its weights, and runs at any batch and image size.

    The layer copies all that it is given, and many threads may call it at once. Shapes and options
    mean what they mean in PyTorch.

    Args:
        w: of shape (O, C / groups, *kernel), with one to three spatial axes. float32, bfloat16 or
            float16 for inputs of those types; int8 for int8 and uint8 inputs.
        bias: of shape (O,).
        stride, dilation: an int, or one for each spatial axis.
        padding: an int, "same", "valid", or for each axis an int or a (before, after) pair.
        algorithm: "auto", "direct" or "winograd".
        post_ops: what follows the bias, in order: [("add", None), ("clip", 0, 6), "gelu"].
            An operand that is None comes with each call, in `operands`.
        max_packed_bytes: limits the packed forms that are kept beside the copy of the weights.
    """

    def __init__(
        self,
        w: Array,
        bias: Array | None = None,
        *,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        algorithm: Algorithm = "auto",
        post_ops: Iterable[PostOp] = (),
        max_packed_bytes: int | None = None,
    ) -> None:
        options = _options.conv(stride, padding, dilation, groups, algorithm)
        limit = _options.max_packed_bytes(max_packed_bytes)
        super().__init__(w, bias, options, _post_ops.parse(post_ops), limit)


class ConvTranspose(_native.Layer):
    """A transposed convolution. It is made and used as a `Conv` is, but for these arguments.

    Args:
        w: of shape (C, O / groups, *kernel).
        padding: crops the result. It cannot be "same".
        output_padding: lengthens the end of each axis, by less than its stride or its dilation.
    """

    def __init__(
        self,
        w: Array,
        bias: Array | None = None,
        *,
        stride: PerAxis = 1,
        padding: ExplicitPadding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        algorithm: Algorithm = "auto",
        post_ops: Iterable[PostOp] = (),
        max_packed_bytes: int | None = None,
        output_padding: PerAxis = 0,
    ) -> None:
        options = _options.conv(stride, padding, dilation, groups, algorithm, True, output_padding)
        limit = _options.max_packed_bytes(max_packed_bytes)
        super().__init__(w, bias, options, _post_ops.parse(post_ops), limit)


def conv(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    algorithm: Algorithm = "auto",
    post_ops: Iterable[PostOp] = (),
    input_scale: Scale | None = None,
    input_zero_point: ZeroPoint | None = None,
    weight_scale: Scale | None = None,
    output_scale: Scale | None = None,
    output_zero_point: ZeroPoint | None = None,
    dtype: DType | None = None,
    out: Out | None = None,
) -> Out:
    """Convolve x, which is (N, C, *spatial), into `out` or a new array with x's layout.

    The options are those of `Conv` and its calls. Each call packs the weights anew, so make a
    `Conv` of weights that are used more than once.
    """
    options = _options.conv(stride, padding, dilation, groups, algorithm)
    layer, operands = _single_use(w, bias, options, post_ops)
    return layer(
        x,
        operands=operands,
        input_scale=input_scale,
        input_zero_point=input_zero_point,
        weight_scale=weight_scale,
        output_scale=output_scale,
        output_zero_point=output_zero_point,
        dtype=dtype,
        out=out,
    )


def conv_transpose(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    stride: PerAxis = 1,
    padding: ExplicitPadding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    algorithm: Algorithm = "auto",
    post_ops: Iterable[PostOp] = (),
    output_padding: PerAxis = 0,
    input_scale: Scale | None = None,
    input_zero_point: ZeroPoint | None = None,
    weight_scale: Scale | None = None,
    output_scale: Scale | None = None,
    output_zero_point: ZeroPoint | None = None,
    dtype: DType | None = None,
    out: Out | None = None,
) -> Out:
    """As `conv`, with the weights and options of `ConvTranspose`."""
    options = _options.conv(stride, padding, dilation, groups, algorithm, True, output_padding)
    layer, operands = _single_use(w, bias, options, post_ops)
    return layer(
        x,
        operands=operands,
        input_scale=input_scale,
        input_zero_point=input_zero_point,
        weight_scale=weight_scale,
        output_scale=output_scale,
        output_zero_point=output_zero_point,
        dtype=dtype,
        out=out,
    )


def _single_use(
    w: Array, bias: Array | None, options: _options.ConvOptions, post_ops: Iterable[PostOp]
) -> tuple[_native.Layer, list[Operand]]:
    """Makes a layer for one call, and returns it with the operands to pass to that call."""
    post_ops, operands = _post_ops.detach_operands(post_ops)
    return _native.Layer(w, bias, options, _post_ops.parse(post_ops), None), operands
