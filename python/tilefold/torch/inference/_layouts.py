"""Lets values be channels-last only where nothing can tell.

An operation that may depend on the layout, and the caller, get PyTorch's own. That is arranged
where the memory is made, so views of it and writes to it work as they did.
"""

import torch
from torch import Tensor

from ..capture._graph import Graph, Node, dense_strides
from ..capture._operations import CASTING, INDIFFERENT, RESHAPING, VIEWING
from ..capture._translation import method
from ..lowering._layers import PRODUCTS, SPATIAL
from ._effects import OURS, Effects, allocates
from ._islands import Island

Layout = tuple[torch.dtype, tuple[int, ...]]  # The axes are from the outermost in memory.

_RESHAPES = {"view": "reshape", "view_as": "reshape_as"}
_WRITING = {"setitem", "copy", "fill", "zero"}


def channels_last_values(island: Island) -> set[Node]:
    """Those that its network is likely to make channels-last, and so writes fastest that way."""
    values: set[Node] = set()
    for call in island.calls:
        keeps_layout = call.name not in VIEWING and call.name not in (*PRODUCTS, "linear")
        sources = (node for node in call.inputs() if keeps_layout and node in values)
        if call.name in SPATIAL or any(_rank(node) == _rank(call) for node in sources):
            values.add(call)
    return values


def choose_layouts(graph: Graph, movable: set[Node]) -> dict[Node, Layout]:
    """Gives that of each result of a network, adapts views, and adds calls of `restore`."""
    effects = Effects(graph)
    pinned = _pinned(graph, effects)
    layouts = {}
    moved = set()  # The values whose strides may differ from those that PyTorch would give them.
    for call in graph.calls:
        if call.name == OURS and call.example:
            is_free = call in movable and call not in pinned
            order = (0, *range(2, _rank(call)), 1) if is_free else call.example.order
            layouts[call] = call.example.dtype, order
            moved |= {call} if order != call.example.order else set()

    calls: list[Node] = []
    restored: dict[Node, Node] = {}
    for call in graph.calls:
        calls.append(call)
        if call.name == OURS or effects.is_number(call) or moved.isdisjoint(call.inputs()):
            continue
        if call.name in _RESHAPES and not pinned >= effects.memory[call]:
            call.function = method(_RESHAPES[call.name])
        if allocates(call) and not call.in_place and call in pinned and call.example:
            restored[call] = Node(restore, (None, call.example.order))
            calls.append(restored[call])
        elif not pinned >= effects.memory[call]:
            moved.add(call)
    graph.replace(restored)
    for call, restoring in restored.items():
        restoring.args = (call, *restoring.args[1:])
    graph.calls = calls
    return layouts


def restore(value: Tensor, order: tuple[int, ...]) -> Tensor:
    """The same values, dense, with their axes in that order from the outermost."""
    strides = dense_strides(value.shape, order)
    if value.stride() == tuple(strides):
        return value
    return value.new_empty_strided(value.shape, strides).copy_(value)


def _rank(node: Node) -> int:
    return len(node.example.shape) if node.example else 0


def _pinned(graph: Graph, effects: Effects) -> set[Node | str]:
    """The pieces of memory that must be laid out as in PyTorch."""
    pinned: set[Node | str] = {*effects.memory_of(graph.result), *effects.memory_of(graph.inputs)}
    for call in reversed(graph.calls):
        if call.name != OURS and _depends_on_layout(call, call in pinned, effects):
            pinned |= effects.memory_of((call.args, call.kwargs)) | effects.memory[call]
    return pinned


def _depends_on_layout(call: Node, is_pinned: bool, effects: Effects) -> bool:
    if call.name in ("size", "shape", "numel") or not effects.memory_of((call.args, call.kwargs)):
        return False
    if call.name == "batch_norm":
        return bool(call.kwargs.get("training", True))
    if call.name in RESHAPING:
        reinterprets = any(isinstance(leaf, torch.dtype) for leaf in call.leaves())
        # A network can write this copy itself.
        is_plain_copy = call.name == "contiguous" and call.args[0].name not in VIEWING
        return reinterprets or is_plain_copy or effects.is_written(call, after=call)
    if call.name in CASTING:  # It may copy, or not, by the strides.
        return "memory_format" in call.kwargs
    if call.name in INDIFFERENT:
        return "out" in call.kwargs or (is_pinned and call.example is None)
    return call.name not in VIEWING and call.name not in _WRITING
