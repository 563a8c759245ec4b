"""The types of the public signatures."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, SupportsIndex, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray


class Array(Protocol):
    """A float32 array in the CPU's memory: NumPy's, PyTorch's or any other that has DLPack."""

    def __dlpack__(self) -> Any: ...


# What a function returns: the type of `out`, or without one a NumPy array.
if TYPE_CHECKING:
    import typing_extensions  # `typing` has defaults only from Python 3.13.

    Out = typing_extensions.TypeVar("Out", bound=Array, default=NDArray[np.float32])
else:
    Out = TypeVar("Out", bound=Array)

Operand: TypeAlias = Array | float | np.floating[Any]
PerAxis: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
ExplicitPadding: TypeAlias = Literal["valid"] | SupportsIndex | Sequence[PerAxis]
Padding: TypeAlias = Literal["same"] | ExplicitPadding
Algorithm: TypeAlias = Literal["auto", "direct", "winograd"]
Convention: TypeAlias = Literal["pytorch", "onnx", "onednn"]
PostOp: TypeAlias = str | Sequence[str | Operand | None]
