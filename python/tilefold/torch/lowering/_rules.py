"""Finds the rule for a call, and tries it out before anything is built."""

from collections.abc import Container
from typing import Any, cast

from torch import Tensor

from ..._network import Network
from ..._value import Value
from ..capture._graph import Node
from . import _arithmetic, _layers, _rearranging, _statistics
from ._builder import Builder, Extent, Rule, Unsupported, obstacle, require

RULES: dict[str, Rule] = _layers.RULES | _statistics.RULES | _arithmetic.RULES | _rearranging.RULES

_NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}


def translate(b: Builder, call: Node) -> Value:
    assert call.example is not None
    b.result = call.example
    keywords = {_NUMPY_KEYWORDS.get(name, name): value for name, value in call.kwargs.items()}
    return RULES[call.name](b, *call.args, **keywords)


def rehearse(call: Node, constants: Container[Node]) -> list[Node]:
    """The tensors and numbers that a network would read for the call. Raises Unsupported."""
    require(call.name in RULES, "Tilefold has no such operation")
    if reason := obstacle(call.example):
        raise Unsupported(reason)
    require(call.args and call.kwargs.get("out") is None, "its arguments are not understood")
    rehearsal = _Rehearsal(constants)
    try:
        translate(rehearsal, call)
    except (TypeError, ValueError, KeyError):
        raise Unsupported("its arguments are not understood") from None
    require(rehearsal.seen.issuperset(call.inputs()), "its options depend on the input")
    return rehearsal.reads


class _Blank:
    """Stands for a network, value, size or weight. Whatever is done with it gives it again."""

    def _again(self, *args: object, **kwargs: object) -> "_Blank":
        return self

    __getattr__ = __call__ = __getitem__ = __neg__ = __pow__ = __matmul__ = _again
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = _again
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = _again
    __iter__ = None


_BLANK: Any = _Blank()


class _Rehearsal(Builder):
    def __init__(self, constants: Container[Node]) -> None:
        super().__init__(cast(Network, _BLANK), constants, "auto")
        self.reads: list[Node] = []

    def _read(self, constant: Node) -> Tensor:
        return _BLANK

    def _take_tensor(self, node: Node) -> Value:
        self.reads.append(node)
        return _BLANK

    def _take_number(self, node: Node) -> Extent:
        self.reads.append(node)
        return _BLANK
