from collections.abc import Sequence
from typing import overload

from ._types import Array, Operand, Out, Result

VERSION: str
ALGORITHMS: dict[str, int]
POST_OP_KINDS: dict[str, int]

def set_num_threads(n: int) -> None: ...
def get_num_threads() -> int: ...

class Layer:
    def __init__(
        self,
        w: Array,
        bias: Array | None,
        stride: Sequence[int],
        padding: tuple[Sequence[int], Sequence[int]] | None,
        dilation: Sequence[int],
        groups: int,
        algorithm: int,
        post_ops: Sequence[tuple[int, float, float, Operand | None]],
        max_packed_bytes: int | None,
    ) -> None: ...
    @overload
    def __call__(
        self, x: Array, *, operands: Sequence[Operand] = (), out: None = None
    ) -> Result: ...
    @overload
    def __call__(self, x: Array, *, operands: Sequence[Operand] = (), out: Out) -> Out: ...
    def prepare(
        self, x: Array, *, operands: Sequence[Operand] = (), out: Array | None = None
    ) -> None: ...
    def output_shape(self, input_shape: Sequence[int]) -> tuple[int, ...]: ...
