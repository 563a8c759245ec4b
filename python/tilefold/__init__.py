"""Convolution on the CPU, with kernels generated at run time."""

import importlib as _importlib
import typing as _typing

from ._conv import Conv, ConvTranspose, conv, conv_transpose
from ._gradients import (
    conv_backward_data,
    conv_backward_weights,
    conv_transpose_backward_data,
    conv_transpose_backward_weights,
)
from ._lrn import lrn, lrn_backward
from ._native import VERSION as _VERSION
from ._native import Blocked, get_num_threads, set_num_threads
from ._pool import avg_pool, avg_pool_backward, max_pool, max_pool_backward
from ._reorder import reorder

__all__ = [
    "Blocked",
    "Conv",
    "ConvTranspose",
    "__version__",
    "avg_pool",
    "avg_pool_backward",
    "conv",
    "conv_backward_data",
    "conv_backward_weights",
    "conv_transpose",
    "conv_transpose_backward_data",
    "conv_transpose_backward_weights",
    "get_num_threads",
    "lrn",
    "lrn_backward",
    "max_pool",
    "max_pool_backward",
    "reorder",
    "set_num_threads",
]
__version__: str = _VERSION

if _typing.TYPE_CHECKING:
    from . import torch as torch
else:

    def __getattr__(name: str) -> object:
        """`tilefold.torch` imports PyTorch, so it waits until it is used."""
        if name == "torch":
            return _importlib.import_module(".torch", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
