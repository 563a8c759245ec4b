"""Inference: a copy of a model whose traceable parts run on Tilefold."""

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from .. import _options
from ._forward import FastForward, fast_forward
from ._packing import Budget
from ._report import Entry, Report
from ._tracing import has_foreign_forward, is_recorded_whole, is_scripted

Model = TypeVar("Model", bound=nn.Module)

# Of PyTorch's own modules without children, only these have anything for Tilefold.
_LAYER_CLASSES = ("Conv", "Linear", "Pool", "LocalResponseNorm")


def optimize(model: Model, *, max_packed_bytes: int | None = None) -> Model:
    """Return a copy of the model, for inference, whose layers are fused and run on Tilefold.

    The copy has the model's class, attributes and `state_dict`, and takes any batch and image size.

    Args:
        model: in evaluation mode. It is left as it is.
        max_packed_bytes: limits the forms of all the weights that Winograd's algorithm needs.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"optimize: model must be a torch.nn.Module, but is {type(model).__name__}")
    if model.training:
        raise ValueError(
            "optimize: the model is in training mode; pass model.eval(), or train with convert"
        )
    limit = _options.max_packed_bytes(max_packed_bytes, "optimize")
    budget = Budget()
    with torch.inference_mode(False):  # Its tensors would not count their changes.
        fast = _copy(model)
        for parameter in fast.parameters():
            parameter.requires_grad = False
        _equip(fast, budget)
        plans = [forward.part().plan for _, _, forward in _parts(fast) if forward is not None]
    budget.divide(limit, (each for plan in plans if plan for each in plan.packings.values()))
    return fast


def report(model: nn.Module) -> Report:
    """What Tilefold runs of a result of `optimize`, what is left to PyTorch, and why. Print it."""
    if not isinstance(model, nn.Module) or not any(map(fast_forward, model.modules())):
        raise ValueError("report: the model is no result of optimize, or has nothing for Tilefold")
    entries: list[Entry] = []
    for path, module, forward in _parts(model):
        name = type(module).__name__
        if forward is None:
            if type(module).forward is not nn.Module.forward:  # Unlike a ModuleList.
                entries.append(Entry(path, name, "it is no layer of Tilefold's, and runs alone"))
        elif (plan := forward.part().plan) is None or forward.refusal:
            entries.append(Entry(path, f"{name}.forward", forward.part().reason or forward.refusal))
        else:
            entries += [
                dataclasses.replace(entry, module=f"{path}.{entry.module}".strip("."))
                for entry in plan.entries()
            ]
    return Report(entries)


def _copy(model: Model) -> Model:
    # Hooks such as weight_norm's leave results of autograd behind, which deepcopy refuses.
    memo: dict[int, Any] = {
        id(value): value.detach().clone()
        for module in model.modules()
        for value in vars(module).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    return copy.deepcopy(model, memo)


def _equip(module: nn.Module, budget: Budget) -> None:
    if is_recorded_whole(module) or is_scripted(module):
        return
    kind = type(module)
    is_bare = kind.__module__.startswith("torch.nn.modules.") and not module._modules
    has_work = not is_bare or any(word in kind.__name__ for word in _LAYER_CLASSES)
    if has_work and kind.forward is not nn.Module.forward and not has_foreign_forward(module):
        module.forward = FastForward(module, budget)
    for child in module.children():
        _equip(child, budget)


def _parts(
    module: nn.Module, path: str = ""
) -> Iterator[tuple[str, nn.Module, FastForward | None]]:
    """The largest modules that have a plan, and all that are not inside one of those."""
    forward = fast_forward(module)
    yield path, module, forward
    is_planned = forward is not None and forward.part().plan is not None and not forward.refusal
    if not is_planned and not is_recorded_whole(module):
        for name, child in module.named_children():
            yield from _parts(child, f"{path}.{name}".lstrip("."))
