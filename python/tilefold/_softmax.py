"""Softmax along one axis."""

from . import _native, _options
from ._types import Array, DType, Out


def softmax(x: Array, axis: int = -1, *, dtype: DType | None = None, out: Out | None = None) -> Out:
    """exp(x) / sum(exp(x)) along an axis, into `out` or a new array with x's layout.

    Args:
        x: of a floating type, with one to five axes.
        axis: counts from the end if it is negative.
        out: may be x itself.
    """
    return _native.softmax(x, _options.integer("axis", axis, "softmax", bits=32), out, dtype)
