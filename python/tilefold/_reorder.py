"""Copies between layouts and types."""

from . import _native, _options
from ._types import Array, DType, Layout, Out, Scale, ZeroPoint


def reorder(
    x: Array,
    *,
    layout: Layout | None = None,
    input_scale: Scale | None = None,
    input_zero_point: ZeroPoint | None = None,
    output_scale: Scale | None = None,
    output_zero_point: ZeroPoint | None = None,
    axis: int = 1,
    dtype: DType | None = None,
    out: Out | None = None,
) -> Out:
    """Copy x into `out` or a new array, changing its layout, its type or its quantisation.

    The result is (x - input_zero_point) * input_scale / output_scale + output_zero_point, rounded
    to nearest even. Integers saturate.

    Args:
        layout: of a new array; by default, x's. A blocked layout gives a `Blocked`.
        axis: along which scales and zero points go, if there are several.
        dtype: by default x's, or float32 if only the input has a scale or a zero point.
    """
    if layout is not None and out is not None:
        raise ValueError("reorder: layout is for a new array, so it cannot be given with out")
    code = None if layout is None else _options.choice("layout", layout, _native.LAYOUTS, "reorder")
    axis = _options.integer("axis", axis, "reorder", bits=32)
    return _native.reorder(
        x, code, axis, out, dtype, input_scale, input_zero_point, output_scale, output_zero_point
    )
