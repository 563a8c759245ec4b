"""A captured forward pass, and the Python function that replays it."""

import dataclasses
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

_REPLAY = f"{__name__}.replay"  # The module that generated functions seem to be in.


class Unfit(Exception):
    """No graph, or no rewritten one, would do what the code does. The message is for the report."""


@dataclasses.dataclass(frozen=True)
class Example:
    """A strided tensor on the CPU, as PyTorch would have made it in the call that was captured.

    In other calls its sizes may differ, but those that are 1 stay so, and those that must match do.
    """

    shape: tuple[int, ...]
    order: tuple[int, ...]  # Its axes, from the outermost in memory.
    dtype: torch.dtype
    is_dense: bool = True  # Whether its strides follow from its shape and its order.

    @classmethod
    def of(cls, shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> "Example":
        order = sorted(range(len(shape)), key=lambda axis: (-strides[axis], shape[axis] == 1))
        return cls(tuple(shape), tuple(order), dtype, [*strides] == dense_strides(shape, order))


def dense_strides(shape: Sequence[int], order: Sequence[int]) -> list[int]:
    """`order` has the axes from the outermost in memory."""
    strides, span = [0] * len(order), 1
    for axis in reversed(order):
        strides[axis] = span
        span *= max(shape[axis], 1)
    return strides


@dataclasses.dataclass(eq=False, repr=False)
class Node:
    """A call, or an input if it has no function. Its arguments hold nodes and literals."""

    function: Callable[..., Any] | None = None
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)
    name: str = ""  # Of one of PyTorch's operations, however it was spelled; otherwise empty.
    in_place: bool = False
    module: str = ""  # The path of the module that made the call.
    example: Example | None = None
    is_number: bool = False  # Or a shape, or anything else that is surely no tensor.
    is_integer: bool = False
    fixed_axes: tuple[int, ...] = ()  # Those whose sizes Dynamo's guards keep as in the example.
    requires_grad: bool = False  # Of an input.

    def leaves(self) -> list[Any]:
        return list(leaves((self.args, self.kwargs)))

    def inputs(self) -> list["Node"]:
        return nodes_in((self.args, self.kwargs))


@dataclasses.dataclass
class Graph:
    inputs: list[Node]
    calls: list[Node]
    result: Any
    weights: list[int] = dataclasses.field(default_factory=list)  # The inputs that seldom change.

    def copy(self) -> "Graph":
        copies = {node: dataclasses.replace(node) for node in (*self.inputs, *self.calls)}
        inputs, calls = ([copies[node] for node in nodes] for nodes in (self.inputs, self.calls))
        graph = Graph(inputs, calls, self.result, self.weights)
        graph.replace(copies)
        return graph

    def users(self) -> dict[Node, list[Node | None]]:
        """With an entry for each use. None stands for the result."""
        users: dict[Node, list[Node | None]] = {node: [] for node in (*self.inputs, *self.calls)}
        for call in self.calls:
            for node in call.inputs():
                users[node].append(call)
        for node in nodes_in(self.result):
            users[node].append(None)
        return users

    def replace(self, replacements: dict[Node, Node]) -> None:
        """Redirects the uses of nodes."""

        def replaced(leaf: Any) -> Any:
            return replacements.get(leaf, leaf) if type(leaf) is Node else leaf

        for call in self.calls:
            call.args, call.kwargs = map_leaves(replaced, (call.args, call.kwargs))
        self.result = map_leaves(replaced, self.result)

    def compile(self) -> Callable[..., Any]:
        """Straight-line Python, which drops each value after its last use."""
        names = {node: f"v{i}" for i, node in enumerate((*self.inputs, *self.calls))}
        constants: dict[str, Any] = {"__name__": _REPLAY}

        def spell(value: Any) -> str:
            if type(value) is Node:
                return names[value]
            if parts := _take_apart(value):
                entries, rebuild = parts
                listed = "".join(spell(entry) + ", " for entry in entries)
                return f"({listed})" if type(value) is tuple else f"{spell(rebuild)}([{listed}])"
            constants[name := f"c{len(constants)}"] = value
            return name

        last_users = {node: users[-1] if users else node for node, users in self.users().items()}
        lines = [f"def replay({', '.join(names[node] for node in self.inputs)}):"]
        for call in self.calls:
            keywords = [f"{key}={spell(value)}" for key, value in call.kwargs.items()]
            arguments = ", ".join([*map(spell, call.args), *keywords])
            lines.append(f"{names[call]} = {spell(call.function)}({arguments})")
            spent = dict.fromkeys(
                node for node in (*call.inputs(), call) if last_users[node] is call
            )
            lines += [f"del {names[node]}" for node in spent]
        lines.append(f"return {spell(self.result)}")
        exec(compile("\n    ".join(lines), "<tilefold.torch>", "exec"), constants)
        return constants.pop("replay")


def is_from_operator(error: Exception) -> bool:
    """Whether PyTorch raised it in a replayed call, rather than Tilefold or a signal handler."""
    homes = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)]
    return _REPLAY in homes and f"{homes[-1]}.".startswith(("torch.", f"{__package__}."))


def _take_apart(value: Any) -> tuple[Sequence[Any], Callable[[list[Any]], Any]] | None:
    """A container's entries, and what makes one like it of a list. None for anything else."""
    kind = type(value)
    if kind is tuple or kind is list:
        return value, kind
    if kind is dict:
        keys = list(value)
        return list(value.values()), lambda entries: dict(zip(keys, entries, strict=True))
    if kind is slice:
        return (value.start, value.stop, value.step), lambda entries: slice(*entries)
    if issubclass(kind, tuple) and hasattr(kind, "_make"):
        return value, kind._make
    return None


def leaves(value: Any) -> Iterator[Any]:
    if parts := _take_apart(value):
        for entry in parts[0]:
            yield from leaves(entry)
    else:
        yield value


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    if parts := _take_apart(value):
        entries, rebuild = parts
        return rebuild([map_leaves(function, entry) for entry in entries])
    return function(value)


def nodes_in(value: Any) -> list[Node]:
    return [leaf for leaf in leaves(value) if type(leaf) is Node]
