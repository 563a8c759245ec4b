"""Lets values be channels-last only where nothing can tell.

An operation that may depend on the layout, and the caller, get PyTorch's own. That is arranged
where the memory is made, so views of it and writes to it work as they did.
"""

import torch
from torch import Tensor

from ..capture._graph import Graph, Node
from ..capture._operations import ALLOCATING, INDIFFERENT, RESHAPING, VIEWING
from ..capture._translation import method
from ._effects import Effects
from ._layers import Layer

_RESHAPES = {"view": "reshape", "view_as": "reshape_as"}
_WRITING = {"setitem", "copy", "fill", "zero"}


def choose_layouts(graph: Graph, layers: list[Layer], effects: Effects) -> None:
    """Sets each layer's order, adapts views, and adds calls of `restore`."""
    owners = {call: layer for layer in layers for call in layer.calls}
    pinned = _pinned(graph, owners, effects)
    for layer in layers:
        if pinned & effects.memory[layer.calls[-1]]:
            layer.order = layer.result.order

    # The values whose strides may differ from those that PyTorch would give them.
    moved = {layer.calls[-1] for layer in layers if layer.order != layer.result.order}
    calls: list[Node] = []
    restored: dict[Node, Node] = {}
    for call in graph.calls:
        calls.append(call)
        if call in owners or effects.is_number(call) or moved.isdisjoint(call.inputs()):
            continue
        if call.name in _RESHAPES and not pinned >= effects.memory[call]:
            call.function = method(_RESHAPES[call.name])
        if call.name in ALLOCATING and not call.in_place and call in pinned and call.example:
            restored[call] = Node(restore, (None, call.example.order))
            calls.append(restored[call])
        elif not pinned >= effects.memory[call]:
            moved.add(call)
    graph.replace(restored)
    for call, restoring in restored.items():
        restoring.args = (call, *restoring.args[1:])
    for layer in layers:
        layer.reads = [restored.get(node, node) for node in layer.reads]
    graph.calls = calls


def restore(value: Tensor, order: tuple[int, ...]) -> Tensor:
    """The same values, dense, with their axes in that order from the outermost."""
    strides, span = [0] * len(order), 1
    for axis in reversed(order):
        strides[axis] = span
        span *= max(value.shape[axis], 1)
    if value.stride() == tuple(strides):
        return value
    return value.new_empty_strided(value.shape, strides).copy_(value)


def _pinned(graph: Graph, owners: dict[Node, Layer], effects: Effects) -> set[Node | str]:
    """The pieces of memory that must be laid out as in PyTorch."""
    pinned: set[Node | str] = {*effects.memory_of(graph.result), *effects.memory_of(graph.inputs)}
    for call in reversed(graph.calls):
        if call not in owners and _depends_on_layout(call, call in pinned, effects):
            pinned |= effects.memory_of((call.args, call.kwargs)) | effects.memory[call]
    return pinned


def _depends_on_layout(call: Node, is_pinned: bool, effects: Effects) -> bool:
    if call.name in ("size", "shape", "numel") or not effects.memory_of((call.args, call.kwargs)):
        return False
    if call.name == "batch_norm":
        return bool(call.kwargs.get("training", True))
    if call.name in RESHAPING:
        reinterprets = any(isinstance(leaf, torch.dtype) for leaf in call.leaves())
        # A layer can write this copy itself.
        is_plain_copy = call.name == "contiguous" and call.args[0].name not in VIEWING
        return reinterprets or is_plain_copy or effects.is_written(call, after=call)
    if call.name in ("to", "float", "type_as"):  # It may copy, or not, by the strides.
        return "memory_format" in call.kwargs
    if call.name in INDIFFERENT:
        return "out" in call.kwargs or (is_pinned and call.example is None)
    return call.name not in VIEWING and call.name not in _WRITING
