"""The types of the public signatures."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, SupportsIndex, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ._native import Blocked


class PlainArray(Protocol):
    """An array in the CPU's memory: NumPy's, PyTorch's or any other that has DLPack."""

    def __dlpack__(self) -> Any: ...


class TorchDType(Protocol):
    @property
    def is_floating_point(self) -> bool: ...


Array: TypeAlias = PlainArray | Blocked

# A function returns its `out`. Without one, the result's class depends on `dtype` and the layout.
if TYPE_CHECKING:
    import typing_extensions  # `typing` has defaults only from Python 3.13.

    Out = typing_extensions.TypeVar("Out", bound=Array, default=Any)
else:
    Out = TypeVar("Out", bound=Array)

DType: TypeAlias = DTypeLike | TorchDType
Operand: TypeAlias = Array | float | np.floating[Any]
Scale: TypeAlias = PlainArray | float | np.floating[Any] | Sequence[float]
ZeroPoint: TypeAlias = PlainArray | SupportsIndex | Sequence[SupportsIndex]
PerAxis: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
ExplicitPadding: TypeAlias = Literal["valid"] | SupportsIndex | Sequence[PerAxis]
Padding: TypeAlias = Literal["same"] | ExplicitPadding
KernelSize: TypeAlias = SupportsIndex | Sequence[SupportsIndex | None] | None
Layout: TypeAlias = Literal["channels_first", "channels_last", "blocked8", "blocked16"]
Algorithm: TypeAlias = Literal["auto", "direct", "winograd"]
Convention: TypeAlias = Literal["pytorch", "onnx", "onednn"]
PadMode: TypeAlias = Literal["zero", "reflect", "replicate"]
ShuffleOrder: TypeAlias = Literal["channels_first", "channels_last"]
ResizeMode: TypeAlias = Literal[
    "linear", "nearest", "nearest_ceil", "nearest_half_down", "nearest_half_up"
]
Coordinates: TypeAlias = Literal[
    "pytorch",
    "pytorch_exact",
    "pytorch_corners",
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "asymmetric",
]
PostOp: TypeAlias = str | Sequence[str | Operand | None]
