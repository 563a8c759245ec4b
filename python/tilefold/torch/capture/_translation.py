"""Reads one of Dynamo's graphs as one of ours."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._subclasses import FakeTensor

from ._graph import Example, Graph, Node, map_leaves
from ._operations import DESCRIBING, by_keyword, identify, parse_name
from ._stock import Step, is_shipped
from ._strides import hint, mend_examples

# Keys that a capture adds to a node's `meta`.
MODULE, STEP = "tilefold_module", "tilefold_step"

_SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)


def translate(module: fx.GraphModule, examples: Sequence[Any]) -> tuple[Graph, list[Tensor]]:
    """The graph takes Dynamo's inputs, and then these weights, of the layers that it left shut."""
    nodes: dict[fx.Node, Any] = {}
    graph = Graph([], [], None)
    hidden: dict[Tensor, Node] = {}

    def as_input(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        return hidden.setdefault(leaf, input_like(leaf))

    for source in module.graph.nodes:
        args, kwargs = _translated((source.args, source.kwargs), nodes)
        if source.op == "placeholder":
            real = examples[len(graph.inputs)]
            graph.weights += [len(graph.inputs)] * _is_weight(real)
            if _is_wrapped_float(source, real):
                real = real.double()
            nodes[source] = input_like(real)
            _describe_sizes(nodes[source], source.meta.get("example_value"))
            graph.inputs.append(nodes[source])
        elif source.op == "get_attr":
            nodes[source] = operator.attrgetter(source.target)(module)
        elif source.op == "output":
            (graph.result,) = args
        else:
            step: Step | None = source.meta.get(STEP)
            if step is None:
                call = _call(module, source, args, kwargs)
            else:
                call = call_of(step.function, (args[0], *map_leaves(as_input, step.args)), {})
            nodes[source] = _described(call, source)
            graph.calls.append(call)
    graph.weights += range(len(graph.inputs), len(graph.inputs) + len(hidden))
    graph.inputs += hidden.values()
    if not records_gradients(module):
        values = {n: s.meta.get("example_value") for s, n in nodes.items() if type(n) is Node}
        mend_examples(graph, values | {node: weight for weight, node in hidden.items()})
    return graph, list(hidden)


def input_like(value: Any) -> Node:
    if isinstance(value, Tensor):
        return Node(example=example_of(value), requires_grad=value.requires_grad)
    return Node(is_number=True)


def call_of(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Node:
    args, kwargs = by_keyword(function, args, kwargs)
    return Node(function, args, kwargs, *identify(function, kwargs))


def method(name: str) -> Callable[..., Any]:
    return lambda owner, /, *args, **kwargs: getattr(owner, name)(*args, **kwargs)


def example_of(value: Any) -> Example | None:
    """Of a real or a fake tensor. None if it is not dense, or its sizes depend on data."""
    if type(value) not in (Tensor, torch.nn.Parameter, FakeTensor) or value.device.type != "cpu":
        return None
    if value.layout is not torch.strided or value.is_nested or value.is_neg():
        return None
    shape, strides = ([*map(hint, sizes)] for sizes in (value.shape, value.stride()))
    if None in shape + strides:
        return None
    # Dynamo guards what is turned into a number, so a size of 1, which broadcasts, will stay 1.
    shape = [
        int(size) if known == 1 else known for size, known in zip(value.shape, shape, strict=True)
    ]
    return Example.of(shape, strides, value.dtype)


def records_gradients(module: fx.GraphModule) -> bool:
    """Whether autograd follows any of its calls."""
    calls = [node for node in module.graph.nodes if node.op != "placeholder"]
    return any(
        isinstance(tensor, Tensor) and tensor.grad_fn is not None
        for value in (call.meta.get("example_value") for call in calls)
        for tensor in (value if isinstance(value, (tuple, list)) else [value])
    )


def _is_weight(example: Any) -> bool:
    """A parameter, or another tensor that a module holds."""
    is_static = getattr(example, "_dynamo_static_input_type", None) is not None
    return isinstance(example, torch.nn.Parameter) or is_static


def _is_wrapped_float(placeholder: fx.Node, example: Any) -> bool:
    """Dynamo passes such a number in float64, though its example of a random one is float32."""
    is_wrapped = getattr(placeholder.meta.get("grapharg"), "pass_arg_as_tensor", False)
    return is_wrapped and isinstance(example, Tensor) and example.is_floating_point()


def _translated(value: Any, nodes: dict[fx.Node, Any]) -> Any:
    """torch.fx has lists and dicts of its own."""
    translated = functools.partial(_translated, nodes=nodes)
    if isinstance(value, fx.Node):
        return nodes[value]
    if isinstance(value, list):
        return [*map(translated, value)]
    if isinstance(value, dict):
        return {key: translated(entry) for key, entry in value.items()}
    return map_leaves(
        lambda leaf: translated(leaf) if isinstance(leaf, (fx.Node, list, dict)) else leaf, value
    )


def _call(
    module: fx.GraphModule, source: fx.Node, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Node:
    if source.op == "call_method":
        name, in_place = parse_name(source.target, kwargs)
        is_known = is_shipped(getattr(Tensor, source.target, None))
        return Node(method(source.target), args, kwargs, name if is_known else "", in_place)
    if source.op == "call_module":
        return Node(module.get_submodule(source.target), args, kwargs)
    if source.target is getattr:
        return Node(getattr, args, kwargs, args[1])
    return call_of(source.target, args, kwargs)


def _described(call: Node, source: fx.Node) -> Node:
    value = source.meta.get("example_value")
    call.module = source.meta.get(MODULE, "")
    call.example = example_of(value)
    call.is_number = call.name in DESCRIBING or isinstance(value, (int, float, *_SYMBOLS))
    first = call.args[0] if call.args else None
    if isinstance(first, (int, float)) or (isinstance(first, Node) and first.is_number):
        call.in_place = False  # As in `total = 0; total += x`.
    _describe_sizes(call, value)
    return call


def _describe_sizes(node: Node, value: Any) -> None:
    """`value` is Dynamo's example, in which sizes may be symbols."""
    node.is_integer = node.is_number and type(value) in (int, torch.SymInt)
    if node.example is not None and isinstance(value, Tensor):
        sizes = enumerate(value.shape)
        node.fixed_axes = tuple(i for i, n in sizes if type(n) is int or n.node.expr.is_number)
