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
from ._library import get_num_threads, isa, set_cache_limit, set_num_threads
from ._lrn import lrn, lrn_backward
from ._native import VERSION as _VERSION
from ._native import Blocked
from ._network import Network
from ._pool import avg_pool, avg_pool_backward, max_pool, max_pool_backward
from ._reorder import reorder
from ._softmax import softmax
from ._value import Value

__all__ = [
    "Blocked",
    "Conv",
    "ConvTranspose",
    "Network",
    "Value",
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
    "isa",
    "lrn",
    "lrn_backward",
    "max_pool",
    "max_pool_backward",
    "reorder",
    "set_cache_limit",
    "set_num_threads",
    "softmax",
]
__version__: str = _VERSION

if _typing.TYPE_CHECKING:
    from . import onnx as onnx
    from . import torch as torch
else:

    def __getattr__(name: str) -> object:
        """The modules for other frameworks wait until they are used."""
        if name in ("onnx", "torch"):
            return _importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
