"""PyTorch's spellings of the options, reduced to integers. The library judges their values."""

import operator
from collections.abc import Iterable
from typing import Any

from . import _native

_MAX_AXES = 3


def integer(name: str, value: Any) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"conv: {name} takes integers, but got {value!r}") from None
    if not -(2**63) <= number < 2**63:
        raise ValueError(f"conv: {name} must fit in 64 bits, but is {number}")
    return number


def per_axis(name: str, value: object) -> list[int]:
    """One integer for all axes, or one for each."""
    return [integer(name, entry) for entry in _entries(name, value)]


def padding(value: object) -> tuple[list[int], list[int]] | None:
    """The padding before and after each axis, or None for "same"."""
    if isinstance(value, str):
        if value not in ("same", "valid"):
            raise ValueError(f"conv: padding must be 'same', 'valid' or integers, not {value!r}")
        return None if value == "same" else ([0], [0])
    pairs = [_sides(entry) for entry in _entries("padding", value)]
    return [before for before, _ in pairs], [after for _, after in pairs]


def algorithm(value: object) -> int:
    if not isinstance(value, str) or value not in _native.ALGORITHMS:
        names = ", ".join(map(repr, _native.ALGORITHMS))
        raise ValueError(f"conv: algorithm must be one of {names}, but is {value!r}")
    return _native.ALGORITHMS[value]


def byte_limit(name: str, value: object) -> int | None:
    if value is None:
        return None
    limit = integer(name, value)
    if limit < 0:
        raise ValueError(f"conv: {name} must not be negative, but is {limit}")
    return limit


def _as_list(value: object) -> list[object] | None:
    """None for a scalar."""
    is_scalar_array = getattr(value, "ndim", None) == 0
    if isinstance(value, Iterable) and not isinstance(value, str) and not is_scalar_array:
        return list(value)
    return None


def _entries(name: str, value: object) -> list[object]:
    entries = _as_list(value)
    if entries is None:
        return [value]
    if len(entries) > _MAX_AXES:
        raise ValueError(
            f"conv: {name} has {len(entries)} entries, one for each spatial axis, "
            f"but there are at most {_MAX_AXES}"
        )
    return entries


def _sides(entry: object) -> tuple[int, int]:
    sides = _as_list(entry)
    if sides is None:
        sides = [entry, entry]
    if len(sides) != 2:
        raise ValueError(
            f"conv: an axis's padding is an integer or a (before, after) pair, but got {entry!r}"
        )
    return integer("padding", sides[0]), integer("padding", sides[1])
