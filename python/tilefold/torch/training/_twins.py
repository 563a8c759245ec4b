"""Lets tools that look a layer up by its class, as torch.ao's do, find one of Tilefold's."""

import abc
from typing import Any

import torch


def original_of(cls: type) -> type:
    """The class of PyTorch's that this one is the twin of, or else itself."""
    return getattr(torch.nn, cls.__name__, cls) if cls.__module__ == "tilefold.torch.nn" else cls


class _EqualToOriginal(abc.ABCMeta):
    """A twin equals its original, and so finds the original's entry in any table of classes.

    It derives from ABCMeta only so that a subclass of a layer may be abstract.
    """

    # Those of ABCMeta cache by equality, and would take an original for its twin.
    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__

    def __eq__(cls, other: object) -> bool:
        return isinstance(other, type) and original_of(cls) is original_of(other)

    def __hash__(cls) -> int:
        return type.__hash__(original_of(cls))


class Twin(torch.nn.Module, metaclass=_EqualToOriginal):
    """A layer that computes what its original, the class of the same name in torch.nn, does."""

    def __new__(cls, *args: Any, **keywords: Any) -> Any:
        layer = super().__new__(cls)
        mark_as_leaf(layer)
        return layer

    def __setattr__(self, name: str, value: Any) -> None:
        # torch.ao is about to replace it, and accepts nothing but the original itself.
        super().__setattr__(name, value)
        if name == "qconfig" and value is not None:
            self.__class__ = original_of(type(self))


def mark_as_leaf(layer: Twin) -> None:
    """torch.fx keeps a layer whole, as its passes need, if its `__module__` is one of PyTorch's."""
    layer.__module__ = original_of(type(layer)).__module__
