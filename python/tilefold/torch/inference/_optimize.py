"""Inference: a copy of a model whose layers run on Tilefold."""

import dataclasses
import inspect
from collections.abc import Iterator
from typing import TypeVar

import torch
from torch import nn

from ... import _options
from ..._types import Algorithm
from ._copying import copy_model
from ._forward import algorithm_for, forward_for, forward_of
from ._report import Entry, Report

Model = TypeVar("Model", bound=nn.Module)

# Of PyTorch's own modules without children, only these have anything for Tilefold.
_LAYER_CLASSES = ("Conv", "Linear", "Pool", "LocalResponseNorm")

# These read their children's weights, or have a faster way than to call them.
_WHOLE = (nn.MultiheadAttention, nn.TransformerEncoderLayer)


def optimize(model: Model, *, max_packed_bytes: int | None = None) -> Model:
    """Return a copy of the model, for inference, whose layers are fused and run on Tilefold.

    The copy has the model's class, attributes and `state_dict`, and takes any batch and image size.

    Args:
        model: in evaluation mode. The copy shares its parameters' memory until either is
            written.
        max_packed_bytes: 0 turns Winograd's algorithm off, and other values have no effect.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"optimize: model must be a torch.nn.Module, but is {type(model).__name__}")
    if model.training:
        raise ValueError(
            "optimize: the model is in training mode; pass model.eval(), or train with convert"
        )
    limit = _options.max_packed_bytes(max_packed_bytes, "optimize")
    with torch.inference_mode(False):  # Or its parameters could not be written outside that mode.
        fast = copy_model(model)
    for parameter in fast.parameters():
        parameter.requires_grad = False
    _equip(fast, algorithm_for(limit))
    return fast


def report(model: nn.Module) -> Report:
    """What Tilefold ran in the last call of a result of `optimize`, what it left, and why."""
    forwards = (
        [*filter(None, map(forward_of, model.modules()))] if isinstance(model, nn.Module) else []
    )
    if not forwards:
        raise ValueError("report: the model is no result of optimize, or has nothing for Tilefold")
    if not any(forward._runner for forward in forwards):
        raise ValueError(
            "report: the model has not yet run on Tilefold; call it first, in evaluation mode"
        )
    return Report(_entries(model, ""))


def _is_whole(module: nn.Module) -> bool:
    home = type(module).__module__
    return home.startswith("torch.jit") or (
        isinstance(module, _WHOLE) and home.startswith("torch.")
    )


def _equip(module: nn.Module, algorithm: Algorithm) -> None:
    if _is_whole(module):
        return
    kind = type(module)
    is_bare = kind.__module__.startswith("torch.nn.modules.") and not module._modules
    has_work = not is_bare or any(word in kind.__name__ for word in _LAYER_CLASSES)
    is_method = inspect.isfunction(inspect.getattr_static(kind, "forward"))
    is_replaced = "forward" in vars(module) and not forward_of(module)
    if has_work and is_method and kind.forward is not nn.Module.forward and not is_replaced:
        module.forward = forward_for(module, algorithm)
    for child in module.children():
        _equip(child, algorithm)


def _entries(module: nn.Module, path: str) -> Iterator[Entry]:
    """Those of the largest modules that ran as graphs, and of all that are not inside one."""
    forward, name = forward_of(module), type(module).__name__
    outcome = forward._runner.outcome if forward and forward._runner else None
    if isinstance(outcome, str):
        yield Entry(path, f"{name}.forward", outcome)
    elif outcome is not None:
        for entry in outcome.entries():
            yield dataclasses.replace(entry, module=f"{path}.{entry.module}".strip("."))
        return
    elif forward is None and type(module).forward is not nn.Module.forward:  # Unlike a ModuleList.
        yield Entry(path, name, "it is no layer of Tilefold's, and runs alone")
    if not _is_whole(module):
        for child_name, child in module.named_children():
            yield from _entries(child, f"{path}.{child_name}".lstrip("."))
