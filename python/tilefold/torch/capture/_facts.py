"""What a capture assumes of a model, beyond what Dynamo guards."""

import inspect
import operator
from collections import OrderedDict
from collections.abc import Collection
from typing import Any

from torch import nn

from ..._native import dicts_hold


class Facts:
    """Each says that some place still holds the very object that it held."""

    def __init__(self) -> None:
        self._dicts: list[dict[Any, Any]] = []
        self._contents: list[Any] = []
        self._modules: list[nn.Module] = []
        self._classes: list[type] = []
        self._attributes: dict[tuple[int, str], tuple[Any, str, Any]] = {}
        self._tables: list[dict[str, Any]] = []
        self._keys: list[str] = []
        self._entries: list[Any] = []
        self._sequences: list[tuple[Collection[Any], list[Any]]] = []

    def keep_dicts(self, *dicts: dict[Any, Any]) -> None:
        for table in dicts:
            self._dicts.append(table)
            # An OrderedDict may have another order than the dict that it is.
            self._contents += [table, *dict.values(table)]

    def keep_entries(self, table: dict[str, Any], *keys: str) -> None:
        """They may be missing."""
        self._tables += [table] * len(keys)
        self._keys += keys
        self._entries += map(table.get, keys)

    def keep_attributes(self, owner: Any, *names: str) -> None:
        for name in names:
            self._attributes.setdefault(
                (id(owner), name), (owner, name, getattr(owner, name, None))
            )

    def keep_class(self, module: nn.Module, *methods: str) -> None:
        self._modules.append(module)
        self._classes.append(type(module))
        self.keep_attributes(type(module), *(name for name in methods if hasattr(module, name)))

    def keep_unguarded_parts(self, value: Any) -> None:
        """Of an object that Dynamo has read.

        Its guards miss a list in a tuple and the order of an OrderedDict, and in older releases a
        method that is replaced.
        """
        if type(value) is OrderedDict and len(value) > 1:
            self._sequences.append((value, list(value)))
        attributes = getattr(value, "__dict__", None)
        if type(attributes) is dict:
            classes = [each for each in type(value).__mro__ if each is not nn.Module]
            names = {
                name
                for each in classes
                for name, method in vars(each).items()
                if inspect.isfunction(method) and not each.__module__.startswith("torch.nn.")
            } - {"__init__", "forward"}
            self.keep_attributes(type(value), *names)
            self.keep_entries(attributes, *names)
            value = attributes
        if isinstance(value, (dict, list)):
            for entry in value.values() if isinstance(value, dict) else value:
                if type(entry) is tuple:
                    self._keep_nested(entry)

    def _keep_nested(self, value: Any) -> None:
        if type(value) in (list, set) and all(value is not each for each, _ in self._sequences):
            self._sequences.append((value, list(value)))
        elif type(value) is not tuple:
            return
        for entry in value:
            self._keep_nested(entry)

    def hold(self) -> bool:
        if not dicts_hold(self._dicts, self._contents):
            return False
        for owner, name, value in self._attributes.values():
            if getattr(owner, name, None) is not value:
                return False
        for sequence, entries in self._sequences:
            if len(sequence) != len(entries) or not all(map(operator.is_, sequence, entries)):
                return False
        return all(map(operator.is_, map(type, self._modules), self._classes)) and all(
            map(operator.is_, map(dict.get, self._tables, self._keys), self._entries)
        )
