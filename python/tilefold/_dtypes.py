"""Understands a `dtype` argument, as NumPy or PyTorch spells it. The native module calls these."""

import functools
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import TYPES


def parse(dtype: object, operation: str) -> tuple[int, bool]:
    """Returns the library's number for the type, and whether PyTorch's name was used."""
    parsed = _parse(dtype) if isinstance(dtype, Hashable) else None
    if parsed is None:
        raise TypeError(f"{operation}: dtype must be one of {', '.join(TYPES)}, but is {dtype!r}")
    return parsed


def as_bfloat16(bits: NDArray[np.uint16], operation: str) -> NDArray[Any]:
    try:
        import ml_dtypes
    except ImportError:
        raise TypeError(
            f"{operation}: the result is bfloat16, which NumPy has only with the package "
            "ml_dtypes; install that, or pass out= or dtype=, such as torch.bfloat16 or 'float32'"
        ) from None
    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return bits.view(dtype)


@functools.lru_cache(maxsize=64, typed=True)
def _parse(dtype: Any) -> tuple[int, bool] | None:
    is_torch = type(dtype).__module__ == "torch"
    if is_torch:
        name = str(dtype).removeprefix("torch.")
    elif isinstance(dtype, str) and dtype in TYPES:
        name = dtype
    else:
        try:
            name = str(np.dtype(dtype))
        except (TypeError, ValueError):
            return None
    return (TYPES[name], is_torch) if name in TYPES else None
