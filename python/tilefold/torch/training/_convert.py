"""`convert`, which turns the layers of a model into Tilefold's for training."""

from typing import TypeVar

import torch

from .. import nn
from ._twins import mark_as_leaf

Model = TypeVar("Model", bound=torch.nn.Module)

_CLASSES = {getattr(torch.nn, name): getattr(nn, name) for name in nn.__all__}


def convert(model: Model) -> Model:
    """Turn the model's layers into those that `tilefold.torch.nn` has, and return the model.

    Only each layer's class changes, so its parameters, its hooks and any optimiser carry on. A
    subclass of one of PyTorch's layers is left as it is, as is a layer that awaits quantisation.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"convert: model must be a torch.nn.Module, but is {type(model).__name__}")
    for module in model.modules():
        if type(module) in _CLASSES and getattr(module, "qconfig", None) is None:
            module.__class__ = _CLASSES[type(module)]
            mark_as_leaf(module)
    return model
