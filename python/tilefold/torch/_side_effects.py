"""Finds what traced code does besides computing its result, which a replay would leave out."""

import contextlib
import copy
import functools
import operator
import random
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from ._operations import identify
from ._symbols import Recorder, symbols_in

CONTAINERS = (list, dict, OrderedDict, defaultdict, set, deque)
_SEARCHED_DEPTH = 4


class ConstantFolding(TorchFunctionMode):
    """Operations on real tensors run once, now, and their results become constants."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        name, in_place = identify(function, kwargs)
        has_running_mean = (kwargs.get("running_mean"), *args[1:2])[-1] is not None
        learns = kwargs.get("training" if name == "batch_norm" else "use_input_stats")
        if name in ("batch_norm", "instance_norm") and learns and has_running_mean:
            self._recorder.refuse("it updates running statistics")
        if symbols_in((args, kwargs)):
            return self._recorder.record(function, args, kwargs)
        if in_place or name == "set" or kwargs.get("out") is not None:
            self._recorder.refuse("it writes to a tensor that does not come from its input")
        if _is_random(name):
            self._recorder.refuse("it draws random numbers")
        return function(*args, **kwargs)


@functools.cache
def _is_random(name: str) -> bool:
    packet = getattr(torch.ops.aten, name, None) if name else None
    overloads = [getattr(packet, overload) for overload in getattr(packet, "overloads", list)()]
    return any(torch.Tag.nondeterministic_seeded in overload.tags for overload in overloads)


def random_state() -> tuple[Any, ...]:
    """Of the generators that are not PyTorch's."""
    _, key, *rest = np.random.get_state()  # noqa: NPY002
    return random.getstate(), np.asarray(key).tobytes(), *rest


@contextlib.contextmanager
def unchanged_attributes(owners: Iterable[object], recorder: Recorder) -> Iterator[None]:
    """Undoes and refuses changes to the objects' attributes, and to what those hold."""
    saved = [(container, copy.copy(container)) for container in _containers(list(owners))]
    try:
        yield
    finally:
        for container, before in saved:
            now, then = _entries(container), _entries(before)
            if len(now) != len(then) or not all(map(operator.is_, now, then)):
                container.clear()
                (container.extend if isinstance(before, (list, deque)) else container.update)(
                    before
                )
                recorder.refusal = "it changes its own attributes"


def _entries(container: Any) -> list[Any]:
    entries = container.values() if isinstance(container, dict) else container
    return sorted(entries, key=id) if isinstance(container, set) else list(entries)


def _containers(objects: list[Any]) -> Iterator[Any]:
    seen: set[int] = set()
    for _ in range(_SEARCHED_DEPTH):
        held = []
        for value in objects:
            if not isinstance(value, (*CONTAINERS, tuple, type, types.ModuleType, torch.Tensor)):
                value = getattr(value, "__dict__", None)
            if type(value) in (*CONTAINERS, tuple) and id(value) not in seen:
                seen.add(id(value))
                held += _entries(value)
                if type(value) is not tuple:
                    yield value
        objects = held
