"""Parses options, as PyTorch spells them, into numbers. The library then checks their values."""

import functools
import numbers
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from . import _native

_MAX_AXES = 3

Integers: TypeAlias = tuple[int, ...]
Sides: TypeAlias = tuple[Integers, Integers]
ConvOptions: TypeAlias = tuple[Integers, Sides | None, Integers, int, int, bool, Integers]
PoolOptions: TypeAlias = tuple[int, Integers, Integers, Sides, Integers, bool]
LrnOptions: TypeAlias = tuple[int, float, float, float, bool, int]
Parsed = TypeVar("Parsed")


def _memoised(parse: Callable[..., Parsed]) -> Callable[..., Parsed]:
    """Caches a parser, since parsing at every call would take longer than a small layer does."""
    cached = functools.lru_cache(maxsize=256)(parse)

    def call(*values: object) -> Parsed:
        return cached(*values) if _native.is_plain(values) else parse(*values)

    return call


@_memoised
def conv(
    stride: object,
    padding: object,
    dilation: object,
    groups: object,
    algorithm: object,
    transposed: bool = False,
    output_padding: object = 0,
) -> ConvOptions:
    return (
        _per_axis("stride", stride),
        _padding(padding),
        _per_axis("dilation", dilation),
        integer("groups", groups),
        choice("algorithm", algorithm, _native.ALGORITHMS),
        transposed,
        _per_axis("output_padding", output_padding),
    )


@_memoised
def pool(
    kind: str,
    kernel_size: object,
    stride: object,
    padding: object,
    dilation: object,
    ceil_mode: bool,
) -> PoolOptions:
    window = tuple(map(_window, _entries("kernel_size", kernel_size, "pool")))
    sides = None if isinstance(padding, str) and padding != "valid" else _padding(padding, "pool")
    if sides is None:
        raise ValueError(f"pool: padding must be 'valid' or integers, not {padding!r}")
    return (
        _native.POOL_KINDS[kind],
        window,
        window if stride is None else _per_axis("stride", stride, "pool"),
        sides,
        _per_axis("dilation", dilation, "pool"),
        ceil_mode,
    )


def lrn(
    size: object, alpha: object, beta: object, k: object, within_channel: object, convention: object
) -> LrnOptions:
    return (
        integer("size", size, "lrn"),
        real("alpha", alpha, "lrn"),
        real("beta", beta, "lrn"),
        real("k", k, "lrn"),
        flag("within_channel", within_channel, "lrn"),
        choice("convention", convention, _native.LRN_CONVENTIONS, "lrn"),
    )


@_memoised
def shape(name: str, value: object, operation: str = "conv") -> Integers:
    entries = as_list(value)
    if entries is None:
        raise TypeError(f"{operation}: {name} must be a sequence of integers, but is {value!r}")
    return _integers(name, entries, operation)


def integer(name: str, value: Any, operation: str = "conv", bits: int = 64) -> int:
    if isinstance(value, np.ndarray) and np.ma.is_masked(value):
        raise ValueError(f"{operation}: {name} is masked, and so has no value")
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{operation}: {name} takes integers, but got {value!r}") from None
    if not -(1 << bits - 1) <= number < 1 << bits - 1:
        raise ValueError(f"{operation}: {name} must fit in {bits} bits, but is {number}")
    return number


def real(name: str, value: object, operation: str) -> float:
    if not isinstance(value, (float, numbers.Real)):
        raise TypeError(f"{operation}: {name} must be a number, but is {value!r}")
    return float(value)


def flag(name: str, value: object, operation: str) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{operation}: {name} must be True or False, but is {value!r}")
    return bool(value)


def choice(name: str, value: object, codes: dict[str, int], operation: str = "conv") -> int:
    if not isinstance(value, str) or value not in codes:
        names = ", ".join(map(repr, codes))
        raise ValueError(f"{operation}: {name} must be one of {names}, but is {value!r}")
    return codes[value]


def byte_count(name: str, value: object, operation: str) -> int:
    count = integer(name, value, operation)
    if count < 0:
        raise ValueError(f"{operation}: {name} must not be negative, but is {count}")
    return count


def max_packed_bytes(value: object, operation: str = "conv") -> int | None:
    return None if value is None else byte_count("max_packed_bytes", value, operation)


def _window(entry: object) -> int:
    if entry is None:
        return _native.WHOLE_AXIS
    size = integer("kernel_size", entry, "pool")
    if size < 1:
        raise ValueError(f"pool: kernel_size must be positive, or None for all, but is {size}")
    return size


def _per_axis(name: str, value: object, operation: str = "conv") -> Integers:
    """Parses one integer for all axes, or one for each."""
    return _integers(name, _entries(name, value, operation), operation)


def _padding(value: object, operation: str = "conv") -> Sides | None:
    """Returns the padding before and after each axis, or None for "same"."""
    if isinstance(value, str):
        if value not in ("same", "valid"):
            raise ValueError(f"conv: padding must be 'same', 'valid' or integers, not {value!r}")
        return None if value == "same" else ((0,), (0,))
    pairs = [_sides(entry, operation) for entry in _entries("padding", value, operation)]
    return tuple(before for before, _ in pairs), tuple(after for _, after in pairs)


def _integers(name: str, entries: list[object], operation: str) -> Integers:
    return tuple(integer(name, entry, operation) for entry in entries)


def as_list(value: object) -> list[object] | None:
    """Returns the entries of a sequence, or None for a scalar."""
    is_scalar_array = getattr(value, "ndim", None) == 0
    if isinstance(value, Iterable) and not isinstance(value, str) and not is_scalar_array:
        return list(value)
    return None


def _entries(name: str, value: object, operation: str) -> list[object]:
    entries = as_list(value)
    if entries is None:
        return [value]
    if len(entries) > _MAX_AXES:
        raise ValueError(
            f"{operation}: {name} has {len(entries)} entries, one for each spatial axis, "
            f"but there are at most {_MAX_AXES}"
        )
    return entries


def _sides(entry: object, operation: str) -> tuple[int, int]:
    sides = as_list(entry)
    if sides is None:
        sides = [entry, entry]
    if len(sides) != 2:
        raise ValueError(
            f"{operation}: an axis's padding is an integer or a (before, after) pair, "
            f"but got {entry!r}"
        )
    return integer("padding", sides[0], operation), integer("padding", sides[1], operation)
