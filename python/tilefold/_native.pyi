# The types of the native module, whose source is in python/native.

from collections.abc import Sequence
from typing import Any, TypeAlias, final, type_check_only

from typing_extensions import disjoint_base

from ._options import ConvOptions, PoolOptions
from ._types import Array, DType, Operand, Out, PlainArray, Scale, ZeroPoint

_Step: TypeAlias = tuple[int, float, float, int, Operand | None]

VERSION: str
WHOLE_AXIS: int
TYPES: dict[str, int]
LAYOUTS: dict[str, int]
POOL_KINDS: dict[str, int]
ALGORITHMS: dict[str, int]
LRN_CONVENTIONS: dict[str, int]
# A post-op's number, whether it takes an operand, and the name and default of its alpha and beta.
POST_OPS: dict[str, tuple[int, bool, tuple[str, float], tuple[str, float]]]

def isa() -> str: ...
def set_cache_limit(nbytes: int) -> int: ...
def set_num_threads(n: int) -> None: ...
def get_num_threads() -> int: ...
def is_plain(values: tuple[object, ...]) -> bool: ...
def weight_shape(w: Array) -> tuple[int, ...]: ...
def attach_host_threads(library: str) -> None: ...
def entries_hold(entries: list[tuple[dict[str, Any], str, Any]]) -> bool: ...
def digest(address: int, bytes: int) -> int: ...
def prefer_huge_pages(address: int, bytes: int) -> None: ...
def dicts_hold(dicts: list[dict[str, Any]], contents: list[Any]) -> bool: ...
def reorder(
    x: Array,
    layout: int | None,
    axis: int,
    out: Out | None,
    dtype: DType | None,
    input_scale: Scale | None,
    input_zero_point: ZeroPoint | None,
    output_scale: Scale | None,
    output_zero_point: ZeroPoint | None,
) -> Out: ...
def softmax(x: Array, axis: int, out: Out | None, dtype: DType | None) -> Out: ...

@type_check_only
class _NanobindType(type): ...

@final
class Blocked(metaclass=_NanobindType):
    def __init__(self, array: PlainArray, channels: int | None = None) -> None: ...
    @property
    def array(self) -> Any: ...
    @property
    def channels(self) -> int: ...

@disjoint_base
class Layer(metaclass=_NanobindType):
    def __init__(
        self,
        w: Array,
        bias: Array | None,
        options: ConvOptions,
        post_ops: Sequence[_Step],
        max_packed_bytes: int | None,
    ) -> None: ...
    def __call__(
        self,
        x: Array,
        *,
        operands: Sequence[Operand] = (),
        input_scale: Scale | None = None,
        input_zero_point: ZeroPoint | None = None,
        weight_scale: Scale | None = None,
        output_scale: Scale | None = None,
        output_zero_point: ZeroPoint | None = None,
        dtype: DType | None = None,
        out: Out | None = None,
    ) -> Out: ...
    def prepare(
        self,
        x: Array,
        *,
        operands: Sequence[Operand] = (),
        input_scale: Scale | None = None,
        input_zero_point: ZeroPoint | None = None,
        weight_scale: Scale | None = None,
        output_scale: Scale | None = None,
        output_zero_point: ZeroPoint | None = None,
        dtype: DType | None = None,
        out: Array | None = None,
    ) -> None: ...
    def output_shape(self, input_shape: Sequence[int]) -> tuple[int, ...]: ...
    def set_weights(self, w: Array, bias: Array | None = None) -> None: ...

@disjoint_base
class TrainingConv(metaclass=_NanobindType):
    def __init__(self, weight_shape: Sequence[int], options: ConvOptions) -> None: ...
    def torch_forward(
        self, x: Array, w: Array, bias: Array | None, channels_last: bool | None, threads: int
    ) -> Any: ...
    def backward_data(
        self,
        grad_out: Array,
        w: Array,
        input_shape: Sequence[int],
        out: Out | None,
        dtype: DType | None,
        threads: int = 0,
    ) -> Out: ...
    def backward_weights(
        self,
        grad_out: Array,
        x: Array,
        weight_shape: Sequence[int],
        out: Out | None,
        dtype: DType | None,
        bias_out: Array | None,
        threads: int = 0,
    ) -> Out: ...

@disjoint_base
class GroupNorm(metaclass=_NanobindType):
    def __init__(self, groups: int, epsilon: float) -> None: ...
    def forward(
        self,
        x: Array,
        scale: Array | None,
        shift: Array | None,
        out: Array,
        statistics: Array,
        threads: int,
    ) -> None: ...
    def backward(
        self,
        grad_out: Array,
        x: Array,
        scale: Array | None,
        statistics: Array,
        out: Array,
        scale_out: Array,
        shift_out: Array,
        threads: int,
    ) -> None: ...

@disjoint_base
class Lrn(metaclass=_NanobindType):
    def __init__(
        self, size: int, alpha: float, beta: float, k: float, within_channel: bool, convention: int
    ) -> None: ...
    def forward(self, x: Array, out: Out | None, dtype: DType | None, threads: int = 0) -> Out: ...
    def backward(
        self, grad_out: Array, x: Array, out: Out | None, dtype: DType | None, threads: int = 0
    ) -> Out: ...

@disjoint_base
class Pool(metaclass=_NanobindType):
    def __init__(self, options: PoolOptions, post_ops: Sequence[_Step]) -> None: ...
    def forward(
        self, x: Array, operands: Sequence[Operand], out: Out | None, dtype: DType | None
    ) -> Out: ...
    def max_backward(
        self, grad_out: Array, x: Array, out: Out | None, dtype: DType | None
    ) -> Out: ...
    def avg_backward(
        self, grad_out: Array, input_shape: Sequence[int], out: Out | None, dtype: DType | None
    ) -> Out: ...

@disjoint_base
class Chain(metaclass=_NanobindType):
    def __init__(
        self,
        input_count: int,
        links: Sequence[tuple[Layer | Pool | Lrn, Sequence[int], Sequence[int], bool]],
        outputs: Sequence[int],
        type: int,
    ) -> None: ...
    def run(self, inputs: tuple[Any, ...], threads: int) -> list[Any]: ...
