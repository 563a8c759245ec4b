"""The values and sizes in a network's graph, and the operators that add nodes for them."""

import dataclasses
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, SupportsIndex, TypeAlias

from . import _native, _options, _post_ops
from ._types import Operand

_FARTHEST = 1 << 61  # The library keeps larger numbers for sizes that it works out.
_FLOAT32 = _native.TYPES["float32"]


def _size_operator(name: str, is_reflected: bool = False) -> Callable[["Size", "Extent"], "Size"]:
    def combine(self: "Size", other: "Extent") -> "Size":
        if not isinstance(other, (Size, SupportsIndex)):
            return NotImplemented
        numbers = self._number, size_number("a size", other)
        left, right = reversed(numbers) if is_reflected else numbers
        kind = _native.SIZE_OPERATIONS[name]
        return Size(self._network, self._network.arithmetic(kind, left, right))

    return combine


class Size:
    """A whole number that follows from the extents of values, and is worked out for each call."""

    __array_ufunc__ = None  # NumPy's operators then defer to these.

    def __init__(self, network: _native.Network, number: int) -> None:
        self._network = network
        self._number = number

    __add__ = __radd__ = _size_operator("add")
    __mul__ = __rmul__ = _size_operator("mul")
    __sub__, __rsub__ = _size_operator("sub"), _size_operator("sub", True)
    __floordiv__, __rfloordiv__ = _size_operator("div"), _size_operator("div", True)
    __mod__, __rmod__ = _size_operator("mod"), _size_operator("mod", True)
    min, max = _size_operator("min"), _size_operator("max")

    def __neg__(self) -> "Size":
        return self * -1

    def _refuse_comparison(self, other: object = None) -> NoReturn:
        raise TypeError("network: a size has no value until a call, so it cannot be tested")

    __bool__ = __eq__ = _refuse_comparison


Extent: TypeAlias = Size | SupportsIndex


def _operator(name: str) -> Callable[["Value", "Value | Operand"], "Value"]:
    def combine(self: "Value", other: "Value | Operand") -> "Value":
        is_array = not isinstance(other, (Value, numbers.Real))
        return self.apply(name, self._as_value(other) if is_array else other)

    return combine


def _reflected_operator(name: str) -> Callable[["Value", Operand], "Value"]:
    def combine(self: "Value", other: Operand) -> "Value":
        result = self._as_value(other)._as_type(_FLOAT32).apply(name, self)
        return result._as_type(self._network.type(self._number))

    return combine


@dataclasses.dataclass(frozen=True, repr=False)
class Value:
    """Stands for the result of one node of a `Network`. It has a rank and a type, but no sizes.

    Its operators, indexing, `reshape` and `transpose` follow NumPy's rules, except that a result
    has the type of the first value.
    """

    __module__ = "tilefold"
    __array_ufunc__ = None  # NumPy's operators then defer to these.
    __iter__ = None  # Or Python would index it for ever.

    _network: _native.Network
    _number: int

    @property
    def ndim(self) -> int:
        return self._network.rank(self._number)

    def extent(self, axis: SupportsIndex) -> Size:
        """The length of an axis. It takes `+`, `-`, `*`, `//`, `%`, `.min(n)` and `.max(n)`."""
        return Size(self._network, self._network.extent(self._number, axis_number(axis)))

    def apply(self, post_op: str, *parameters: "Value | Operand | str | None") -> "Value":
        """Apply any post-op but "sum" to each element: `apply("clip", 0, 6)`, `apply("max", y)`."""
        given: list[Any] = [post_op, *parameters]
        (step,) = _post_ops.parse([given], "network")
        operand: object = step.operand
        if isinstance(operand, Value):
            step, number = step._replace(operand=None), operand._number
        else:
            number = 0
        return self._next(self._network.apply(self._number, step, number))

    def reshape(self, *shape: Extent | Sequence[Extent]) -> "Value":
        """One entry may be -1, for whatever fits."""
        sizes = [size_number("shape", size) for size in _spread(shape)]
        return self._next(self._network.reshape(self._number, sizes))

    def transpose(self, *axes: SupportsIndex | Sequence[SupportsIndex]) -> "Value":
        """Axis i of the result is axes[i] of this value. By default the axes are reversed."""
        order = [*map(axis_number, _spread(axes) if axes else reversed(range(self.ndim)))]
        return self._next(self._network.transpose(self._number, order))

    def __getitem__(self, index: Any) -> "Value":
        """Takes slices, whose ends may be sizes, and integers, None and `...`."""
        entries = self._for_each_axis(index if isinstance(index, tuple) else (index,))
        result = self
        for axis, entry in enumerate(entry for entry in entries if entry is not None):
            result = result._slice(axis, entry if isinstance(entry, slice) else _place(entry))
        if all(isinstance(entry, slice) for entry in entries):
            return result
        shape: list[Extent] = []
        axis = 0
        for entry in entries:
            if entry is None or isinstance(entry, slice):
                shape.append(1 if entry is None else result.extent(axis))
            axis += entry is not None
        return result.reshape(shape)

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__, __truediv__ = _operator("sub"), _operator("div")
    __rtruediv__ = _reflected_operator("div")

    def __rsub__(self, other: Operand) -> "Value":
        return -self + other

    def __neg__(self) -> "Value":
        return self * -1

    def __pow__(self, exponent: float) -> "Value":
        return self.apply("pow", exponent)

    def __matmul__(self, other: "Value | Operand") -> "Value":
        return self._next(self._network.matmul(self._number, self._as_value(other)._number))

    def __rmatmul__(self, other: Operand) -> "Value":
        return self._as_value(other) @ self

    def _next(self, number: int) -> "Value":
        return Value(self._network, number)

    def _as_value(self, other: Any) -> "Value":
        return other if isinstance(other, Value) else self._next(self._network.constant(other))

    def _as_type(self, kind: int) -> "Value":
        if self._network.type(self._number) == kind:
            return self
        return self._next(self._network.convert(self._number, kind, 1, None, None, None, None))

    def _for_each_axis(self, entries: tuple[Any, ...]) -> list[Any]:
        """An index in which whole slices stand for `...` and for the axes that were left out."""
        dots = [place for place, entry in enumerate(entries) if entry is ...]
        count = sum(entry is not None for entry in entries) - len(dots)
        if len(dots) > 1 or count > self.ndim:
            raise IndexError(
                f"network: the index has {count} axes and {len(dots)} ellipses, but it may have "
                f"the value's {self.ndim} axes and one ellipsis at most"
            )
        place = dots[0] if dots else len(entries)
        return [*entries[:place], *[slice(None)] * (self.ndim - count), *entries[place + 1 :]]

    def _slice(self, axis: int, part: slice) -> "Value":
        step = 1 if part.step is None else _options.integer("a step", part.step, "network")
        if part.start is None and part.stop is None and step == 1:
            return self
        first, last = (0, _FARTHEST) if step > 0 else (_FARTHEST, -_FARTHEST)
        start, stop = _end(part.start, first), _end(part.stop, last)
        return self._next(self._network.slice(self._number, axis, start, stop, step))


def value_number(value: object) -> int:
    if not isinstance(value, Value):
        raise TypeError(
            f"network: a node takes values, but got {type(value).__name__}; "
            "make one with input() or constant()"
        )
    return value._number


def size_number(name: str, size: object) -> int:
    return size._number if isinstance(size, Size) else _options.integer(name, size, "network", 63)


def axis_number(axis: object) -> int:
    return _options.integer("axis", axis, "network", bits=32)


def as_entries(value: object) -> list[Any]:
    """Those of a sequence, or else the one value."""
    entries = _options.as_list(value)
    return [value] if entries is None else entries


def _spread(arguments: tuple[Any, ...]) -> Sequence[Any]:
    return as_entries(arguments[0]) if len(arguments) == 1 else arguments


def _place(index: object) -> slice:
    """A slice of one element. Out of range it is empty, and the reshape after it then fails."""
    if isinstance(index, bool):
        raise TypeError(f"network: an index takes integers, but got {index}")
    start = _options.integer("an index", index, "network")
    return slice(start, start + 1 or None)


def _end(place: Any, default: int) -> int:
    if isinstance(place, SupportsIndex):
        place = max(-_FARTHEST, min(operator.index(place), _FARTHEST))
    return default if place is None else size_number("a slice", place)
