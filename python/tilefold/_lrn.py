"""Local response normalisation and its gradient."""

import functools

from . import _native, _options
from ._types import Array, Convention, DType, Out

_lrn = functools.lru_cache(maxsize=64)(_native.Lrn)


def lrn(
    x: Array,
    size: int,
    *,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    within_channel: bool = False,
    convention: Convention = "pytorch",
    dtype: DType | None = None,
    out: Out | None = None,
) -> Out:
    """x * (k + alpha * mean(x**2 over a window))**-beta, into `out` or a new array with x's layout.

    Args:
        x: of a floating type and shape (N, C, *spatial), with up to three spatial axes.
        size: the window's length. What lies beyond an edge counts as zero.
        within_channel: the window spans each spatial axis, instead of the channels.
        convention: where a window of even size lies. With size 4, it covers i - 2 to i + 1 for
            "pytorch", i - 1 to i + 2 for "onnx", and i - 1 to i + 1 for "onednn".
    """
    return layer(size, alpha, beta, k, within_channel, convention).forward(x, out, dtype)


def lrn_backward(
    grad_out: Array,
    x: Array,
    size: int,
    *,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    within_channel: bool = False,
    convention: Convention = "pytorch",
    dtype: DType | None = None,
    out: Out | None = None,
) -> Out:
    """The gradient of x in `lrn(x, size)`, into `out` or a new array with x's layout."""
    return layer(size, alpha, beta, k, within_channel, convention).backward(grad_out, x, out, dtype)


def layer(
    size: object, alpha: object, beta: object, k: object, within_channel: object, convention: object
) -> _native.Lrn:
    """Checks the options, and returns the cached native layer for them."""
    return _lrn(_options.lrn(size, alpha, beta, k, within_channel, convention))
