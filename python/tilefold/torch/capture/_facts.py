"""What a capture assumes of a model, beyond what Dynamo guards."""

import inspect
import itertools
import operator
from collections import OrderedDict
from collections.abc import Collection, Container
from typing import Any

from torch import Tensor, nn

from ..._native import attributes_hold, classes_hold, dicts_hold, dicts_version, entries_hold


class Facts:
    """Each says that some place still holds the very object that it held."""

    def __init__(self) -> None:
        self._dicts: list[dict[Any, Any]] = []
        self._contents: list[Any] = []
        self._version = 0  # Of the dicts, when they last had those contents.
        self._modules: list[nn.Module] = []
        self._classes: list[type] = []
        self._known: set[Any] = set()  # Each fact is kept once, since each call checks them all.
        self._attributes: list[tuple[Any, str, Any]] = []
        self._entries: list[tuple[dict[str, Any], str, Any]] = []
        self._missing: list[tuple[Container[str], str]] = []
        self._sequences: list[tuple[Collection[Any], list[Any]]] = []

    def _is_new(self, *key: Any) -> bool:
        is_new = key not in self._known
        self._known.add(key)
        return is_new

    def keep_dicts(self, *dicts: dict[Any, Any]) -> None:
        for table in dicts:
            if self._is_new(id(table)):
                self._dicts.append(table)
                # An OrderedDict may have another order than the dict that it is.
                self._contents += [table, *itertools.chain.from_iterable(dict.items(table))]

    def keep_entries(self, table: dict[str, Any], *keys: str) -> None:
        """They may be missing."""
        for key in keys:
            if self._is_new(id(table), key):
                self._entries.append((table, key, table.get(key)))

    def keep_missing(self, name: str, *tables: Container[str]) -> None:
        self._missing += [(table, name) for table in tables if self._is_new(id(table), name, None)]

    def keep_attributes(self, owner: Any, *names: str) -> None:
        for name in names:
            if self._is_new(id(owner), name, getattr):
                self._attributes.append((owner, name, getattr(owner, name, None)))

    def keep_class(self, module: nn.Module, *methods: str) -> None:
        if self._is_new(id(module)):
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
        if type(attributes) is dict and not isinstance(value, Tensor):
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

    def drop_repeats(self) -> None:
        """An entry needs no check of its own if its whole dict has one."""
        self._entries = [each for each in self._entries if (id(each[0]),) not in self._known]
        self._known = set()

    def hold(self) -> bool:
        version = dicts_version(self._dicts)
        if not 0 < version == self._version:
            if not dicts_hold(self._dicts, self._contents):
                return False
            self._version = version
        if not (entries_hold(self._entries) and attributes_hold(self._attributes)):
            return False
        if any(itertools.starmap(operator.contains, self._missing)):
            return False
        for sequence, entries in self._sequences:
            if len(sequence) != len(entries) or not all(map(operator.is_, sequence, entries)):
                return False
        return classes_hold(self._modules, self._classes)
