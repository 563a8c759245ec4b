"""Subclasses of PyTorch's layers that compute with Tilefold, forward and backward.

They add no state: each call reads the parameters as they are then.
"""

import torch
from torch import Tensor

from .training import _functional, _norms
from .training._twins import Twin

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "GroupNorm",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LocalResponseNorm",
]


class _Conv(Twin):
    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            sides = self._reversed_padding_repeated_twice
            input, padding = torch.nn.functional.pad(input, sides, mode=self.padding_mode), (0,)
        stride, dilation, groups = self.stride, self.dilation, self.groups
        y = _functional.convolve_quickly(
            input, weight, bias, stride, padding, dilation, False, (0,), groups
        )
        if y is not None:
            return y
        conv = _functional.CONV[len(self.kernel_size)]
        return conv(input, weight, bias, stride, padding, dilation, groups)


class _ConvTranspose(Twin):
    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if self.padding_mode != "zeros":
            return super().forward(input, output_size)  # Refuses it.
        axes = len(self.kernel_size)
        extra = self._output_padding(
            input, output_size, self.stride, self.padding, self.kernel_size, axes, self.dilation
        )
        arguments = input, self.weight, self.bias, self.stride, self.padding
        y = _functional.convolve_quickly(*arguments, self.dilation, True, tuple(extra), self.groups)
        if y is not None:
            return y
        return _functional.CONV_TRANSPOSE[axes](*arguments, extra, self.groups, self.dilation)


class _InstanceNorm(Twin):
    def _apply_instance_norm(self, input: Tensor) -> Tensor:
        tensors = input, self.running_mean, self.running_var, self.weight, self.bias
        measures = self.training or not self.track_running_stats
        return _norms.instance_norm(*tensors, measures, self.momentum or 0.0, self.eps)


class Conv1d(_Conv, torch.nn.Conv1d):
    """torch.nn.Conv1d, on Tilefold."""


class Conv2d(_Conv, torch.nn.Conv2d):
    """torch.nn.Conv2d, on Tilefold."""


class Conv3d(_Conv, torch.nn.Conv3d):
    """torch.nn.Conv3d, on Tilefold."""


class ConvTranspose1d(_ConvTranspose, torch.nn.ConvTranspose1d):
    """torch.nn.ConvTranspose1d, on Tilefold."""


class ConvTranspose2d(_ConvTranspose, torch.nn.ConvTranspose2d):
    """torch.nn.ConvTranspose2d, on Tilefold."""


class ConvTranspose3d(_ConvTranspose, torch.nn.ConvTranspose3d):
    """torch.nn.ConvTranspose3d, on Tilefold."""


class GroupNorm(Twin, torch.nn.GroupNorm):
    """torch.nn.GroupNorm, on Tilefold."""

    def forward(self, input: Tensor) -> Tensor:
        return _norms.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class InstanceNorm1d(_InstanceNorm, torch.nn.InstanceNorm1d):
    """torch.nn.InstanceNorm1d, on Tilefold."""


class InstanceNorm2d(_InstanceNorm, torch.nn.InstanceNorm2d):
    """torch.nn.InstanceNorm2d, on Tilefold."""


class InstanceNorm3d(_InstanceNorm, torch.nn.InstanceNorm3d):
    """torch.nn.InstanceNorm3d, on Tilefold."""


class LocalResponseNorm(Twin, torch.nn.LocalResponseNorm):
    """torch.nn.LocalResponseNorm, on Tilefold."""

    def forward(self, input: Tensor) -> Tensor:
        return _functional.local_response_norm(input, self.size, self.alpha, self.beta, self.k)
