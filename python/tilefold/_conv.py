"""Forward convolution, as a layer and as a function."""

from collections.abc import Iterable
from typing import overload

from . import _native, _options, _post_ops
from ._types import Algorithm, Array, Out, Padding, PerAxis, PostOp, Result


# Calls go straight to the native base class: a Python frame would double a tiny layer's time.
class Conv(_native.Layer):
    """Weights and options, ready for any batch and image size. Many threads may call one at once.

    The layer copies all that it is given. Shapes and options mean what they mean in PyTorch.

    Args:
        w: float32, of shape (O, C / groups, *kernel), with one to three spatial axes.
        bias: float32, of shape (O,).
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
        super().__init__(
            w,
            bias,
            _options.per_axis("stride", stride),
            _options.padding(padding),
            _options.per_axis("dilation", dilation),
            _options.integer("groups", groups),
            _options.algorithm(algorithm),
            _post_ops.parse(post_ops),
            _options.byte_limit("max_packed_bytes", max_packed_bytes),
        )


@overload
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
    out: None = None,
) -> Result: ...
@overload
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
    out: Out,
) -> Out: ...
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
    out: Array | None = None,
) -> Array:
    """Convolve x, which is (N, C, *spatial), into `out` or a new array with x's layout.

    The options are those of `Conv`. Each call packs the weights anew, so make a `Conv` of weights
    that are used more than once.
    """
    post_ops, operands = _post_ops.detach_operands(post_ops)
    layer = Conv(
        w,
        bias,
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
        algorithm=algorithm,
        post_ops=post_ops,
    )
    return layer(x, operands=operands, out=out)
