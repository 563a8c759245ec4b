"""What a rule translates a call with: a network, and the call's arguments as its values and sizes.

A rule is a function with the signature of PyTorch's, after a first parameter for the builder.
"""

import operator
from collections.abc import Callable, Container
from typing import Any

import torch
from torch import Tensor

from ... import _native
from ..._network import Network
from ..._types import Algorithm
from ..._value import Size, Value
from .._host import FLOATS
from ..capture._graph import Example, Node

Rule = Callable[..., Value]
Extent = Size | int


class Unsupported(Exception):
    """A call must stay in PyTorch. The message says why, for the report."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


def obstacle(example: Example | None) -> str | None:
    """Why such a tensor can be no value of a network."""
    if example is None or example.dtype not in FLOATS:
        return "its tensors are not all plain float32, bfloat16 or float16 on the CPU"
    if len(example.shape) > _native.MAX_RANK:
        return f"it has a tensor of more than {_native.MAX_RANK} dimensions"
    return "it has an empty tensor" if 0 in example.shape else None


def least(a: Extent, b: Extent) -> Extent:
    if isinstance(a, int):
        return min(a, b) if isinstance(b, int) else b.min(a)
    return a.min(b)


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "mod", "neg")},
    **dict.fromkeys(("min", "sym_min"), least),
    **dict.fromkeys(("max", "sym_max"), lambda a, b: -least(-a, -b)),
}


class Builder:
    """A subclass says how weights are read, and how tensors and numbers enter the network."""

    result: Example  # Of the call that is being translated.

    def __init__(self, net: Network, constants: Container[Node], algorithm: Algorithm) -> None:
        self.net = net
        self.algorithm = algorithm
        self.seen: set[Node] = set()  # The nodes that rules have asked about.
        self._constants = constants
        self._values: dict[Node, Value] = {}
        self._sizes: dict[Node, Extent] = {}
        self._extents: dict[tuple[Node, int], Extent] = {}

    def example(self, node: object) -> Example:
        if not isinstance(node, Node) or node.is_number:
            raise Unsupported("it takes a size" if isinstance(node, Node) else "it takes no tensor")
        if node.example is None:
            raise Unsupported(obstacle(None))
        self.seen.add(node)
        return node.example

    def rank(self, node: Node) -> int:
        return len(self.example(node).shape)

    def is_constant(self, node: Node) -> bool:
        return node in self._constants

    def value(self, node: Node, dtype: torch.dtype | None = None) -> Value:
        """It is converted to `dtype`, if that is given."""
        example = self.example(node)
        if dtype and example.dtype not in FLOATS and self.is_constant(node):
            return self.net.constant(self._read(node).to(dtype))
        if reason := obstacle(example):
            raise Unsupported(reason)
        if node not in self._values:
            is_constant = self.is_constant(node)
            value = self.net.constant(self._read(node)) if is_constant else self._take_tensor(node)
            self._values[node] = value
        return self.cast(self._values[node], example.dtype, dtype or example.dtype)

    def cast(self, value: Value, dtype: torch.dtype, wanted: torch.dtype | None = None) -> Value:
        """From `dtype`, by default to that of the result."""
        wanted = wanted or self.result.dtype
        return value if dtype is wanted else self.net.convert(value, wanted)

    def weight(self, node: Node) -> Tensor:
        if reason := obstacle(self.example(node)):
            raise Unsupported(reason)
        require(self.is_constant(node), "its weights depend on the input")
        return self._read(node)

    def weights(self, *nodes: Node | None) -> list[Any]:
        """None stays None."""
        return [node and self.weight(node) for node in nodes]

    def fixed_extent(self, node: Node, axis: int) -> int | None:
        """None unless it is the same in every call."""
        shape = self.example(node).shape
        is_fixed = self.is_constant(node) or axis % len(shape) in node.fixed_axes
        return shape[axis] if is_fixed else None

    def extent(self, node: Node, axis: int) -> Extent:
        key = node, axis % self.rank(node)
        if key not in self._extents:
            self._extents[key] = self.fixed_extent(*key) or self.value(node).extent(axis)
        return self._extents[key]

    def shape(self, node: Node) -> list[Extent]:
        return [self.extent(node, axis) for axis in range(self.rank(node))]

    def size(self, item: object) -> Extent:
        if type(item) is int:
            return item
        if not isinstance(item, Node) or not item.is_integer:
            raise Unsupported("it takes something else where Tilefold needs a whole number")
        self.seen.add(item)
        if item not in self._sizes:
            self._sizes[item] = self._work_out(item)
        return self._sizes[item]

    def sizes(self, items: object) -> list[Extent]:
        """Takes a sequence, a shape or a single size."""
        if isinstance(items, (tuple, list)):
            return [*map(self.size, items)]
        if isinstance(items, Node) and items.name == "Size":
            self.seen.add(items)
            return self.sizes(items.args[0])
        if isinstance(items, Node) and (axes := _axes_in(items)) is not None:
            self.seen.add(items)
            return [self.extent(*axis) for axis in axes]
        return [self.size(items)]

    def _work_out(self, call: Node) -> Extent:
        match call.name, (*call.args, *call.kwargs.values()):
            case "size", (Node() as tensor, int(axis)) if not obstacle(tensor.example):
                return self.extent(tensor, axis)
            case "getitem", (Node() as shape, int(place)) if axes := _axes_in(shape):
                return self.extent(*axes[place])
            case ("sym_sum", (list(terms) | tuple(terms),)) | ("sym_sum", terms):
                if all(map(_is_integer, terms)):
                    return sum(self.sizes(terms[1:]), self.size(terms[0]))
            case name, terms if name in _ARITHMETIC and len(terms) == 2 - (name == "neg"):
                if all(map(_is_integer, terms)):
                    size: Extent = _ARITHMETIC[name](*self.sizes(terms))
                    return size
        return self._take_number(call)

    def _read(self, constant: Node) -> Tensor:
        raise NotImplementedError

    def _take_tensor(self, node: Node) -> Value:
        raise NotImplementedError

    def _take_number(self, node: Node) -> Extent:
        raise NotImplementedError


def _is_integer(item: object) -> bool:
    return item.is_integer if isinstance(item, Node) else type(item) is int


def _axes_in(call: Node) -> list[tuple[Node, int]] | None:
    """If it gives a tensor's shape or a part of that, the tensor and the axis of each entry."""
    match call.name, (*call.args, *call.kwargs.values()):
        case ("size", (Node() as tensor,)) | ("shape", (Node() as tensor, _)):
            if tensor.example and not obstacle(tensor.example):
                return [(tensor, axis) for axis in range(len(tensor.example.shape))]
        case "getitem", (Node() as shape, slice() as part) if call.inputs() == [shape]:
            axes = _axes_in(shape)
            return axes and axes[part]
    return None
