"""Values that record what is done with them.

torch.fx has such proxies too, but they take `x += y` for `x + y`, answer `isinstance` wrongly, and
need every module in the process patched while they run.
"""

import builtins
import contextlib
import dis
import functools
import operator
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import torch
from torch import Tensor

from ._graph import Node, Untraceable, leaves, map_leaves
from ._operations import ALLOCATING, BINARY_OPERATORS, COMPARISONS, identify, parse_name

_CONSTANT_TYPES = (
    *(Tensor, torch.Size, torch.dtype, torch.device, torch.layout, torch.memory_format),
    *(int, float, complex, str, type(None), type(...)),
)
_UNKNOWN_TEXT = "(unknown)"


class Recorder:
    def __init__(self) -> None:
        self.calls: list[Node] = []
        self.module = ""
        self.refusal: str | None = None  # The traced code may catch the exception.
        self.symbols: list[weakref.ref[Symbol]] = []
        self._modes = _modes()

    def has_live_symbols(self) -> bool:
        return any(symbol() is not None for symbol in self.symbols)

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = self.refusal or reason
        raise Untraceable(reason)

    def record(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        identity: tuple[str, bool] | None = None,
    ) -> "Symbol":
        if _modes() != self._modes:
            self.refuse("it switches autograd or autocast on or off")
        name, in_place = identity or identify(function, kwargs)
        if name == "assert":  # It passes its condition and its message by position.
            function, args = functools.partial(_assert, args[1]), args[:1]
        node = Node(function, self.unwrap(args), self.unwrap(kwargs), name, in_place, self.module)
        self.calls.append(node)
        symbols = symbols_in((args, kwargs))
        is_tensor = (in_place or name in ALLOCATING) and any(each._is_tensor for each in symbols)
        return Symbol(self, node, is_tensor)

    def unwrap(self, value: Any) -> Any:
        def unwrapped(leaf: Any) -> Any:
            if isinstance(leaf, Symbol):
                return leaf._node
            if not isinstance(leaf, _CONSTANT_TYPES):
                self.refuse(f"it passes on or returns a {type(leaf).__name__}")
            if isinstance(leaf, str) and _UNKNOWN_TEXT in leaf:
                self.refuse("it makes a string of a value that depends on its input")
            return leaf

        return map_leaves(unwrapped, value)


def _modes() -> tuple[bool, bool]:
    return torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")


class Symbol:
    def __init__(self, recorder: Recorder, node: Node, is_tensor: bool) -> None:
        vars(self).update(_recorder=recorder, _node=node, _is_tensor=is_tensor)
        recorder.symbols.append(weakref.ref(self))

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> "Symbol":
        return symbols_in((args, kwargs))[0]._recorder.record(function, args, kwargs or {})

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("__") and hasattr(Tensor, name):
            return _Attribute(self, name)
        if not name.startswith("__") and not self._is_tensor:
            self._recorder.refuse(f"it asks for .{name} of a value of unknown type")
        raise AttributeError(name)

    def __setattr__(self, name: str, value: object) -> None:
        self._recorder.refuse(f"it sets .{name} of a tensor")

    def __iter__(self) -> Iterator["Symbol"]:
        caller = sys._getframe(1)
        for instruction in dis.get_instructions(caller.f_code):
            if instruction.offset == caller.f_lasti and instruction.opname == "UNPACK_SEQUENCE":
                count = instruction.argval
                entries = self._recorder.record(_unpack, (self, count), {}, ("unpack", False))
                return (operator.getitem(entries, index) for index in range(count))
        return self._recorder.refuse("it loops over a value that depends on its input")

    def __format__(self, _: str) -> str:
        """Good enough for the message of an assertion, and refused anywhere else."""
        return _UNKNOWN_TEXT

    def _needs_value(self, *_: object) -> Any:
        return self._recorder.refuse("its Python code needs a size or a value of its input")

    __bool__ = __len__ = __contains__ = _needs_value
    __hash__ = __str__ = __reduce_ex__ = _needs_value


class _Attribute(Symbol):
    """A method if it is called, and else a property."""

    def __init__(self, owner: Symbol, name: str) -> None:
        vars(self).update(_recorder=owner._recorder, _is_tensor=False, _owner=owner, _name=name)
        if not callable(getattr(Tensor, name)):
            self._node  # noqa: B018 (A property is read now, not when its value is first used.)

    @functools.cached_property
    def _node(self) -> Node:
        return self._recorder.record(
            getattr, (self._owner, self._name), {}, (self._name, False)
        )._node

    def __call__(self, *args: Any, **kwargs: Any) -> Symbol:
        identity = parse_name(self._name, kwargs)
        return self._recorder.record(method(self._name), (self._owner, *args), kwargs, identity)


def method(name: str) -> Callable[..., Any]:
    return lambda owner, /, *args, **kwargs: getattr(owner, name)(*args, **kwargs)


def symbols_in(value: Any) -> list[Symbol]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, Symbol)]


def _assert(message: str, condition: object) -> None:
    torch._assert(condition, message)


def _unpack(value: Any, count: int) -> tuple[Any, ...]:
    if len(entries := tuple(value)) != count:
        raise ValueError(f"expected {count} values to unpack, but got {len(entries)}")
    return entries


def _define_operator(name: str, reflected: bool = False) -> None:
    function = getattr(operator, f"__{name}__")

    def apply(self: Symbol, *others: Any) -> Symbol:
        return self._recorder.record(
            function, (*others, self) if reflected else (self, *others), {}
        )

    setattr(Symbol, f"__r{name}__" if reflected else f"__{name}__", apply)


for _name in (*BINARY_OPERATORS, *COMPARISONS, "neg", "pos", "abs", "invert", "getitem", "setitem"):
    _define_operator(_name)
for _name in BINARY_OPERATORS:
    _define_operator(_name, reflected=True)
    _define_operator("i" + _name)

_patching = threading.RLock()


@contextlib.contextmanager
def truthful_isinstance() -> Iterator[None]:
    """Makes `isinstance` answer for the value that a symbol stands for, and as ever for the rest.

    A symbol cannot just claim to be a Tensor, since PyTorch's C++ would believe it.
    """
    with _patching:
        original = builtins.isinstance

        def isinstance(value: Any, classes: Any, /) -> bool:
            if original(value, classes):
                return True
            if (
                not original(value, Symbol)
                or sys._getframe(1).f_globals.get("__package__") == __package__
            ):
                return False
            if not value._is_tensor:
                value._recorder.refuse("it asks for the type of a value that is not yet known")
            return issubclass(Tensor, classes)

        builtins.isinstance = isinstance
        try:
            yield
        finally:
            builtins.isinstance = original
