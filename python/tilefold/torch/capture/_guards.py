"""Replaces Dynamo's guards on a model's submodules by facts, which are much quicker to check."""

import re

from torch import nn
from torch._guards import TracingContext

from ._facts import Facts
from ._stock import is_literal

_CHILD = re.compile(r"\._modules\['([^'\\]+)'\]")
_PLACE = re.compile(rf"L\['module'\](?P<path>(?:{_CHILD.pattern})+)(?P<rest>.*)")
_WEIGHT = re.compile(r"\._(parameters|buffers)\['\w+'\]")
_KEY = re.compile(r"list\((?:dict\.keys\((.*)\)|(.*)\.keys\(\))\)\[\d+\]")  # Releases differ.
_TABLES = ("_modules", "_parameters", "_buffers")

# These ask only which object is in a place, or what its class or its constant value is.
_KINDS = {
    *["TYPE_MATCH", "ID_MATCH", "CONSTANT_MATCH", "EQUALS_MATCH", "BOOL_MATCH", "NONE_MATCH"],
    *["NOT_PRESENT_IN_GENERIC_DICT", "DICT_CONTAINS", "DICT_NOT_CONTAINS"],
}
# These ask only which keys a dict has, and in what order.
_KEY_KINDS = {"DICT_KEYS_MATCH", "DICT_CONST_KEYS", "DICT_KEYS", "SEQUENCE_LENGTH"}


def move_guards(root: nn.Module, facts: Facts, weights: set[str]) -> None:
    """For a backend. It checks `weights` itself, which are given by Dynamo's names for them."""
    guards = TracingContext.get().guards_context.dynamo_guards
    facts.keep_entries(vars(root), "_modules")
    facts.keep_dicts(root._modules)
    for guard in list(guards):
        key = _KEY.fullmatch(guard.name)
        if not (place := _PLACE.fullmatch(key[1] or key[2] if key else guard.name)):
            continue
        module, rest, kind = root, place["rest"], guard.inner_create_fn().__name__
        for name in _CHILD.findall(place["path"]):
            module = module._modules[name]
            if module is not None:
                facts.keep_class(module)
                facts.keep_dicts(vars(module), *(getattr(module, each) for each in _TABLES))
        if key or kind in _KEY_KINDS:
            is_implied = rest[1:] in _TABLES and type(getattr(module, rest[1:])) is dict
        elif kind == "TENSOR_MATCH":
            is_implied = guard.name in weights and bool(_WEIGHT.fullmatch(rest))
        else:
            is_implied = kind in _KINDS and _is_kept(module, rest)
        if is_implied:
            guards.inner.remove(guard)


def _is_kept(module: nn.Module | None, rest: str) -> bool:
    """Whether the module's dicts settle what `rest` names in it."""
    name = rest.removeprefix(".")
    if name in ("", "__dict__", *_TABLES) or _WEIGHT.fullmatch(rest):
        return True
    return name in vars(module) and is_literal(vars(module)[name])
