"""One line makes a PyTorch model faster: `optimize` for inference, and `convert` for training."""

from . import nn
from .inference._forward import Forward
from .inference._optimize import optimize, report
from .inference._report import Report
from .training._convert import convert

__all__ = ["Forward", "Report", "convert", "nn", "optimize", "report"]
