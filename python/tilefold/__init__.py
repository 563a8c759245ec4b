"""Convolution on the CPU, with kernels generated at run time."""

from ._conv import Conv, conv
from ._native import VERSION as _VERSION
from ._native import get_num_threads, set_num_threads

__all__ = ["Conv", "__version__", "conv", "get_num_threads", "set_num_threads"]
__version__: str = _VERSION
