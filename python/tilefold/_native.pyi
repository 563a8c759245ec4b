# The types of the native module, whose source is in python/native.

from collections.abc import Sequence
from typing import Any, TypeAlias, final, type_check_only

from typing_extensions import disjoint_base

from ._options import ConvOptions, LrnOptions, PoolOptions
from ._types import Array, DType, Operand, Out, PlainArray, Scale, ZeroPoint

_Step: TypeAlias = tuple[int, float, float, int, Operand | None]
_NetworkStep: TypeAlias = tuple[str, str, str, list[int], float]
_Outs: TypeAlias = Array | Sequence[Array] | None

VERSION: str
WHOLE_AXIS: int
MAX_RANK: int
MAX_INPUTS: int
MAX_OUTPUTS: int
TYPES: dict[str, int]
LAYOUTS: dict[str, int]
POOL_KINDS: dict[str, int]
ALGORITHMS: dict[str, int]
LRN_CONVENTIONS: dict[str, int]
NORMS: dict[str, int]
RESIZE_MODES: dict[str, int]
COORDINATES: dict[str, int]
PAD_MODES: dict[str, int]
SHUFFLE_ORDERS: dict[str, int]
SIZE_OPERATIONS: dict[str, int]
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
def attributes_hold(attributes: list[tuple[Any, str, Any]]) -> bool: ...
def classes_hold(objects: list[Any], classes: list[type]) -> bool: ...
def digest(address: int, bytes: int) -> int: ...
def prefer_huge_pages(address: int, bytes: int) -> None: ...
def dicts_hold(dicts: list[dict[str, Any]], contents: list[Any]) -> bool: ...
def dicts_version(dicts: list[dict[str, Any]]) -> int: ...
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
    def __init__(self, options: LrnOptions) -> None: ...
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
class Network(metaclass=_NanobindType):
    def __init__(self) -> None: ...
    def run(self, inputs: tuple[Array, ...], out: _Outs) -> list[Any]: ...
    def prepare(self, inputs: tuple[Array, ...], out: _Outs) -> None: ...
    def steps(self, inputs: tuple[Array, ...], out: _Outs) -> list[_NetworkStep]: ...
    def profile(self, inputs: tuple[Array, ...], out: _Outs) -> list[_NetworkStep]: ...
    def output_shapes(self, inputs: tuple[Array, ...]) -> list[tuple[int, ...]]: ...
    def label(self, text: str) -> None: ...
    def rank(self, x: int) -> int: ...
    def type(self, x: int) -> int: ...
    def input(self, rank: int, type: int) -> int: ...
    def output(self, x: int) -> None: ...
    def constant(self, array: Operand) -> int: ...
    def conv(
        self,
        x: int,
        w: Array,
        bias: Array | None,
        options: ConvOptions,
        input_scale: Scale | None,
        input_zero_point: ZeroPoint | None,
        weight_scale: Scale | None,
    ) -> int: ...
    def linear(self, x: int, w: Array, bias: Array | None) -> int: ...
    def matmul(self, left: int, right: int) -> int: ...
    def pool(self, x: int, options: PoolOptions) -> int: ...
    def lrn(self, x: int, options: LrnOptions) -> int: ...
    def softmax(self, x: int, axis: int) -> int: ...
    def apply(self, x: int, step: _Step, operand: int) -> int: ...
    def convert(
        self,
        x: int,
        type: int,
        axis: int,
        input_scale: Scale | None,
        input_zero_point: ZeroPoint | None,
        output_scale: Scale | None,
        output_zero_point: ZeroPoint | None,
    ) -> int: ...
    def norm(
        self,
        x: int,
        kind: int,
        scale: Array | None,
        shift: Array | None,
        epsilon: float,
        mean: Array | None = None,
        variance: Array | None = None,
        groups: int = 1,
        axis: int = -1,
        axis_count: int = 1,
    ) -> int: ...
    def sum(self, x: int, axes: Sequence[int], keeps_axes: bool) -> int: ...
    def mean(self, x: int, axes: Sequence[int], keeps_axes: bool) -> int: ...
    def resize(
        self, x: int, scales: Sequence[float], sizes: Sequence[int], mode: int, coordinates: int
    ) -> int: ...
    def concat(self, parts: Sequence[int], axis: int) -> int: ...
    def slice(self, x: int, axis: int, start: int, stop: int, step: int) -> int: ...
    def split(self, x: int, count: int, axis: int) -> list[int]: ...
    def pad(self, x: int, before: Sequence[int], after: Sequence[int], mode: int) -> int: ...
    def pixel_shuffle(self, x: int, factor: int, order: int) -> int: ...
    def reshape(self, x: int, shape: Sequence[int]) -> int: ...
    def transpose(self, x: int, axes: Sequence[int]) -> int: ...
    def extent(self, x: int, axis: int) -> int: ...
    def arithmetic(self, kind: int, left: int, right: int) -> int: ...

@disjoint_base
class Snapshot(metaclass=_NanobindType):
    def __init__(self, objects: list[Any], pieces: Sequence[tuple[int, int]]) -> None: ...
    def holds(self, objects: list[Any]) -> bool: ...

@disjoint_base
class TorchNetwork(metaclass=_NanobindType):
    def __init__(self, network: Network, results: Sequence[tuple[Any, Sequence[int]]]) -> None: ...
    def run(self, inputs: tuple[Any, ...], threads: int) -> list[Any]: ...
    def last_steps(self) -> list[_NetworkStep]: ...
