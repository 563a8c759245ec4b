"""The types of the public signatures."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, SupportsIndex, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray


class Array(Protocol):
    """A float32 array in the CPU's memory: NumPy's, PyTorch's or any other that has DLPack."""

    def __dlpack__(self) -> Any: ...


Out = TypeVar("Out", bound=Array)
Result: TypeAlias = NDArray[np.float32]
Operand: TypeAlias = Array | float | np.floating[Any]
PerAxis: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Padding: TypeAlias = Literal["same", "valid"] | SupportsIndex | Sequence[PerAxis]
Algorithm: TypeAlias = Literal["auto", "direct", "winograd"]
PostOp: TypeAlias = str | Sequence[str | Operand | None]
