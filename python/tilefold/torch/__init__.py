"""One line makes a PyTorch model faster: `optimize` for inference, and `convert` for training."""

from . import nn
from ._convert import convert
from ._optimize import optimize, report
from ._report import Report

__all__ = ["Report", "convert", "nn", "optimize", "report"]
