"""Copies a model so that its closures refer to the copy, and its weights take no new memory.

`copy.deepcopy` shares functions, so a lambda that names a layer would go on calling the original's.
"""

import contextlib
import copy
import enum
import functools
import gc
import logging
import types
from collections.abc import Iterator
from typing import Any, TypeVar

from torch import Tensor, nn

from .._host import is_dense
from ._weights import lazy_copy

Model = TypeVar("Model", bound=nn.Module)

_NOT_COPIED = (type, types.ModuleType, types.BuiltinFunctionType, types.CodeType)


def copy_model(model: Model) -> Model:
    parts, functions = _parts(model)
    tensors = ((key, _copy_of(part)) for key, part in parts.items() if isinstance(part, Tensor))
    memo: dict[int, Any] = {key: tensor for key, tensor in tensors if tensor is not None}
    cells: dict[int, tuple[types.CellType, types.CellType]] = {}

    def is_bound(value: Any) -> bool:
        return any(id(each) in parts for each in _wrapped(value))

    def cell_for(cell: types.CellType) -> types.CellType:
        if not any(map(is_bound, _contents([cell]))):
            return cell
        return cells.setdefault(id(cell), (cell, types.CellType()))[1]

    closures = [
        function
        for function in {each for root in functions for each in _wrapped(root, types.FunctionType)}
        if is_bound(function)
    ]
    for function in closures:
        closure = tuple(map(cell_for, function.__closure__ or ()))
        twin = types.FunctionType(function.__code__, function.__globals__, closure=closure)
        memo[id(function)] = functools.update_wrapper(twin, function, updated=())

    def rebound(value: Any) -> Any:
        return copy.deepcopy(value, memo) if is_bound(value) else value

    result = copy.deepcopy(model, memo)
    for old, new in cells.values():
        new.cell_contents = rebound(old.cell_contents)
    for function in closures:
        twin = memo[id(function)]
        twin.__defaults__ = tuple(map(rebound, function.__defaults__ or ()))
        twin.__kwdefaults__ = {k: rebound(v) for k, v in (function.__kwdefaults__ or {}).items()}
        twin.__dict__ = {name: rebound(value) for name, value in vars(function).items()}
    return result


def _copy_of(tensor: Tensor) -> Tensor | None:
    """None if it is for `copy.deepcopy` to copy."""
    if not tensor.is_leaf:  # Hooks such as weight_norm's leave these behind, and it refuses them.
        return tensor.detach().clone()
    if not is_dense(tensor) or tensor.is_quantized:
        return None
    if type(tensor) is Tensor:
        return None if vars(tensor) or tensor.requires_grad else lazy_copy(tensor)
    data = lazy_copy(tensor)
    return None if data is None else nn.Parameter(data, tensor.requires_grad)


def _parts(model: nn.Module) -> tuple[dict[int, Any], list[types.FunctionType]]:
    """The mutable objects that a deep copy duplicates, by their ids, and the functions it meets."""
    seen: dict[int, Any] = {}
    pending: list[Any] = [model]
    while pending:
        value = pending.pop()
        if id(value) not in seen and not isinstance(value, _NOT_COPIED):
            seen[id(value)] = value
            if not isinstance(value, (types.FunctionType, Tensor)):
                pending += gc.get_referents(value)
    functions = [value for value in seen.values() if isinstance(value, types.FunctionType)]
    return {key: value for key, value in seen.items() if _is_state(value)}, functions


def _is_state(value: Any) -> bool:
    has_attributes = hasattr(type(value), "__dict__") and type(value).__dictoffset__ != 0
    is_code = isinstance(value, (types.FunctionType, enum.Enum, logging.Logger))
    return isinstance(value, (list, dict, set, Tensor)) or (has_attributes and not is_code)


def _wrapped(root: Any, kind: type = object) -> Iterator[Any]:
    """It, and all of that kind that it holds by way of functions and plain containers."""
    seen: set[int] = set()
    pending = [root]
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, kind):
            yield value
        if isinstance(value, types.FunctionType):
            pending += _contents(value.__closure__ or ())
            pending += [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        elif isinstance(value, (types.MethodType, functools.partial, tuple, list, set, dict)):
            pending += gc.get_referents(value)


def _contents(cells: Any) -> Iterator[Any]:
    for cell in cells:
        with contextlib.suppress(ValueError):  # It is empty.
            yield cell.cell_contents
