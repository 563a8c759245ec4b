from collections.abc import Sequence
from typing import type_check_only

from typing_extensions import disjoint_base

from ._options import ConvOptions
from ._types import Array, Operand, Out

VERSION: str
ALGORITHMS: dict[str, int]
LRN_CONVENTIONS: dict[str, int]
POST_OP_KINDS: dict[str, int]

def set_num_threads(n: int) -> None: ...
def get_num_threads() -> int: ...
def is_plain(values: tuple[object, ...]) -> bool: ...
def weight_shape(w: Array) -> tuple[int, ...]: ...

@type_check_only
class _NanobindType(type): ...

@disjoint_base
class Layer(metaclass=_NanobindType):
    def __init__(
        self,
        w: Array,
        bias: Array | None,
        options: ConvOptions,
        post_ops: Sequence[tuple[int, float, float, Operand | None]],
        max_packed_bytes: int | None,
    ) -> None: ...
    def __call__(
        self, x: Array, *, operands: Sequence[Operand] = (), out: Out | None = None
    ) -> Out: ...
    def prepare(
        self, x: Array, *, operands: Sequence[Operand] = (), out: Array | None = None
    ) -> None: ...
    def output_shape(self, input_shape: Sequence[int]) -> tuple[int, ...]: ...
    def set_weights(self, w: Array, bias: Array | None = None) -> None: ...

@disjoint_base
class TrainingConv(metaclass=_NanobindType):
    def __init__(self, weight_shape: Sequence[int], options: ConvOptions) -> None: ...
    def backward_data(
        self, grad_out: Array, w: Array, input_shape: Sequence[int], out: Out | None
    ) -> Out: ...
    def backward_weights(
        self,
        grad_out: Array,
        x: Array,
        weight_shape: Sequence[int],
        out: Out | None,
        bias_out: Array | None,
    ) -> Out: ...

@disjoint_base
class Lrn(metaclass=_NanobindType):
    def __init__(
        self, size: int, alpha: float, beta: float, k: float, within_channel: bool, convention: int
    ) -> None: ...
    def forward(self, x: Array, out: Out | None) -> Out: ...
    def backward(self, grad_out: Array, x: Array, out: Out | None) -> Out: ...
