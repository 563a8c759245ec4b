"""Hides that layers give channels-last results, where PyTorch's would have followed their input."""

import enum
from typing import Any

import torch
from torch import Tensor

from ._effects import Effects
from ._graph import Graph, Node, Untraceable, map_leaves, nodes_in
from ._host import is_channels_last
from ._layers import Convolution, Layer, Linear
from ._operations import ALLOCATING, FORMAT_KEEPING, READING_STRIDES, VIEWING_IF_POSSIBLE
from ._symbols import method

_RESHAPES = {"view": "reshape", "view_as": "reshape_as"}


class _Format(enum.IntEnum):
    """That of a value in PyTorch. Contiguous is the safe guess, since it allows every view."""

    CONTIGUOUS = enum.auto()
    AS_INPUTS = enum.auto()
    CHANNELS_LAST = enum.auto()


def hide_layouts(graph: Graph, layers: list[Layer], effects: Effects) -> None:
    """Adapts views, and ends the graph with calls of `restore`."""
    moved = _moved(graph, layers, effects)
    users = graph.users()
    for call in graph.calls:
        if moved.intersection(call.inputs()):
            _adapt(call, users, effects)

    formats = _formats(graph, layers, effects)
    _serve_channels_first(graph, layers, users)
    tensors = tuple(node for node in graph.inputs if not effects.is_number(node))
    as_inputs = Node(is_channels_last if len(tensors) == 1 else _are_channels_last, tensors)
    restored = {
        node: Node(restore, (node, as_inputs if formats[node] is _Format.AS_INPUTS else False))
        for node in nodes_in(graph.result)
        if node in moved and formats[node] is not _Format.CHANNELS_LAST
    }
    if any(call.args[1] for call in restored.values()):
        graph.calls.insert(0, as_inputs)
    graph.calls += restored.values()
    graph.result = map_leaves(
        lambda leaf: restored.get(leaf, leaf) if type(leaf) is Node else leaf, graph.result
    )


def _serve_channels_first(
    graph: Graph, layers: list[Layer], users: dict[Node, list[Node | None]]
) -> None:
    """Where PyTorch would only copy a layer's result to channels-first, the layer writes it so."""
    for layer in layers:
        value = layer.calls[-1]
        copiers = ("contiguous", "instance_norm", *(["group_norm"] if layer.rank == 3 else []))
        match users[value]:
            case [Node() as user] if user.name in copiers and "memory_format" not in user.kwargs:
                first = Node(restore, (value, False))
                graph.calls.insert(graph.calls.index(value) + 1, first)
                Graph([], [user], None).replace({value: first})


def restore(value: Any, stays_channels_last: bool) -> Any:
    if stays_channels_last:
        return value
    if isinstance(value, Tensor):
        return value.contiguous() if value.layout is torch.strided else value
    if type(value) in (tuple, list):
        return type(value)(restore(entry, False) for entry in value)
    return value


def _are_channels_last(*tensors: Tensor) -> bool:
    return all(map(is_channels_last, tensors))


def _moved(graph: Graph, layers: list[Layer], effects: Effects) -> set[Node]:
    """The values whose strides may differ from those that PyTorch would give them."""
    moved = {layer.calls[0] for layer in layers if not isinstance(layer, Linear)}
    linear = {layer.calls[0] for layer in layers if isinstance(layer, Linear)}
    for call in graph.calls:
        sources = call.inputs()[:1] if call.in_place else call.inputs()
        if moved.intersection(sources) and call not in linear and not effects.is_number(call):
            moved.add(call)
    return moved


def _adapt(call: Node, users: dict[Node, list[Node | None]], effects: Effects) -> None:
    def is_unshared(node: Node) -> bool:
        if sum(user is None or not effects.is_number(user) for user in users[node]) > 1:
            return False
        if node.name in ALLOCATING and not node.in_place:
            return True
        sources = node.inputs()[:1] if node.in_place else node.inputs()
        return node.function is not None and all(
            effects.is_number(source) or is_unshared(source) for source in sources
        )

    if not call.name:
        raise Untraceable("it calls an operator from outside PyTorch, which may expect a layout")
    reinterprets = call.name == "view" and (
        call.kwargs or any(isinstance(leaf, torch.dtype) for leaf in call.leaves())
    )
    if call.name in READING_STRIDES or reinterprets:
        raise Untraceable(f"its call of {call.name} depends on the layout")
    if call.name in _RESHAPES:
        call.function = method(_RESHAPES[call.name])
    elif call.name not in VIEWING_IF_POSSIBLE:
        return
    if effects.is_written(call, after=call) and not is_unshared(call.inputs()[0]):
        raise Untraceable(f"it writes to memory that {call.name} shares in only some layouts")


def _formats(graph: Graph, layers: list[Layer], effects: Effects) -> dict[Node, _Format]:
    by_weight = {
        layer.calls[0]
        for layer in layers
        if type(layer) is Convolution and is_channels_last(layer.weight)
    }
    formats = dict.fromkeys(graph.inputs, _Format.AS_INPUTS)
    for call in graph.calls:
        sources = [formats[node] for node in call.inputs() if not effects.is_number(node)]
        if call in by_weight:
            formats[call] = _Format.CHANNELS_LAST
        elif call.name in FORMAT_KEEPING and sources:
            formats[call] = min(sources)
        else:
            formats[call] = _Format.CONTIGUOUS
    return formats
