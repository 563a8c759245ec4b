"""Mends the layouts of a graph's examples where Dynamo's differ from those of PyTorch's kernels.

A network lays its results out like the examples, so a wrong one would show in the caller's strides.
"""

import contextlib
import functools
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode

from ._graph import Example, Graph, Node, map_leaves
from ._operations import ALLOCATING, INDIFFERENT, RESHAPING, VIEWING

# Dynamo may guess their layouts wrongly if their input is not contiguous.
_DOUBTFUL = {"batch_norm", "interpolate", "max_pool1d", "pad", "roll"}

_KNOWN = {*ALLOCATING, *VIEWING, "dropout", "dropout1d", "dropout2d", "dropout3d"}
_CHEAP = {*_DOUBTFUL, *INDIFFERENT, *VIEWING}


def mend_examples(graph: Graph, values: dict[Node, Any]) -> None:
    """`values` has Dynamo's example of each node. All that follows from a wrong one is redone.

    A cheap operation on floats that are not contiguous really runs, on uninitialised memory.
    """
    mended: dict[Node, Any] = {}
    fake_mode = functools.cache(FakeTensorMode)

    def argument(leaf: Any) -> Any:
        return _like(mended.get(leaf, values[leaf]), "cpu") if type(leaf) is Node else leaf

    for call in graph.calls:
        is_known = call.name in _KNOWN and not call.is_number
        follows = mended and not mended.keys().isdisjoint(call.inputs())
        if not (call.function and is_known and (follows or _is_doubtful(call))):
            continue
        examples = [node.example for node in call.inputs() if node.example]
        is_real = call.name in _CHEAP and any(map(_is_permuted, examples))
        is_real &= all(example.dtype.is_floating_point for example in examples)
        try:
            with contextlib.nullcontext() if is_real else fake_mode():
                args, kwargs = map_leaves(argument, (call.args, call.kwargs))
                result = call.function(*args, **kwargs)
        except (RuntimeError, TypeError, IndexError):  # Its sizes depend on data.
            continue
        if call.example is None:
            mended |= {call: _like(result, "meta")} if isinstance(result, tuple | list) else {}
        elif result.stride() != tuple(map(hint, values[call].stride())):
            call.example = Example.of(result.shape, result.stride(), result.dtype)
            mended[call] = _like(result, "meta")


def hint(size: Any) -> Any:
    """The value of a symbol in the call that was captured. None if it depends on data."""
    return size.node.hint if isinstance(size, (torch.SymInt, torch.SymFloat)) else size


def _is_doubtful(call: Node) -> bool:
    """A reshape may give an axis of size 1 another stride, and later kernels go by that too."""
    if not call.example or not call.args:
        return False
    has_loose_axis = call.name in RESHAPING and 1 in call.example.shape
    return (has_loose_axis or call.name in _DOUBTFUL) and _is_permuted(call.args[0].example)


def _is_permuted(example: Example | None) -> bool:
    axes = [axis for axis in example.order if example.shape[axis] > 1] if example else []
    return axes != sorted(axes)


def _like(value: Any, device: str) -> Any:
    """A value like it without symbols. A tensor is uninitialised."""
    if isinstance(value, Tensor):
        shape, strides = ([*map(hint, sizes)] for sizes in (value.shape, value.stride()))
        return torch.empty_strided(shape, strides, dtype=value.dtype, device=device)
    return (
        [_like(each, device) for each in value] if isinstance(value, tuple | list) else hint(value)
    )
