"""Tells Dynamo what a stock layer's result is like, given an input without data.

PyTorch can, but it spends most of a capture on comparing symbolic sizes to do so.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .._host import FLOATS, has_channels_innermost
from ._graph import map_leaves
from ._stock import Step
from ._translation import example_of


def fake_result(step: Step, x: Tensor) -> Tensor:
    shape = _shape_in_the_usual_case(step, x)
    if shape is None:
        return step.function(x, *map_leaves(_fake, step.args))
    if step.is_activation() and step.args[-1]:
        return x
    strides = [1]
    for size in reversed(shape[1:]):
        strides.insert(0, strides[0] * size)
    return torch.empty_strided(shape, strides, dtype=x.dtype, device="cpu")


def _shape_in_the_usual_case(step: Step, x: Tensor) -> list[Any] | None:
    """That is an activation, batch norm or convolution of a contiguous tensor that suits it."""
    example, weights = example_of(x), step.weights()
    if example is None or example.order != tuple(range(x.dim())) or 0 in example.shape:
        return None
    if x.requires_grad or x.dtype not in FLOATS or any(w.dtype is not x.dtype for w in weights):
        return None
    if step.is_activation():
        return list(x.shape)
    if step.function is F.batch_norm:
        return list(x.shape) if all(each.shape == (x.shape[1],) for each in weights) else None
    if step.convolution is None or x.dim() != weights[0].dim():
        return None
    weight, (strides, paddings, dilations, is_transposed, _, groups) = weights[0], step.convolution
    if is_transposed or has_channels_innermost(weight) or x.shape[1] != weight.shape[1] * groups:
        return None
    shape = [x.shape[0], weight.shape[0]]
    axes = zip(x.shape[2:], weight.shape[2:], strides, paddings, dilations, strict=True)
    for size, taps, stride, padding, dilation in axes:
        lost = dilation * (taps - 1) - 2 * padding
        if lost > 0 and size <= lost:
            return None
        shape.append(size - lost if stride == 1 else (size - lost - 1) // stride + 1)
    return shape


def _fake(leaf: Any) -> Any:
    if not isinstance(leaf, Tensor):
        return leaf
    return torch.empty_strided(leaf.shape, leaf.stride(), dtype=leaf.dtype, device="cpu")
