"""The calls that Tilefold can run, with whatever has been fused into them."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ... import _lrn, _native, _options, _post_ops
from .._host import FLOATS
from ..capture._graph import Example, Node, nodes_in
from ._constants import Constants
from ._weights import borrow

Native = _native.Layer | _native.Pool | _native.Lrn

_MOST_AXES = 5

# Folded weights stay this far inside float32's range, so that their products and sums do too.
_FOLDED_RANGE = 2.0**-100, 2.0**100


class Unsupported(Exception):
    """A call must stay in PyTorch. The message says why, for the report."""


@dataclasses.dataclass(eq=False)
class Layer:
    ranks: Sequence[int]  # That its input may have.
    options: Any
    calls: list[Node] = dataclasses.field(default_factory=list)  # What it stands for, in order.
    reads: list[Node] = dataclasses.field(default_factory=list)  # Its input, then its operands.
    post_ops: list[tuple[Any, ...]] = dataclasses.field(default_factory=list)
    order: tuple[int, ...] = ()  # Of its result's axes, from the outermost in memory.

    @property
    def result(self) -> Example:
        """As PyTorch would make it."""
        assert self.calls[-1].example is not None
        return self.calls[-1].example

    def channel_axis(self) -> int:
        return 1

    def contents(self) -> tuple[Any, ...]:
        """All that `pack` reads."""
        return self.options, self.post_ops

    def scale_and_shift(self, scale: Tensor, shift: Tensor) -> None:
        """Both are float64, with one value or one for each channel."""
        if scale.numel() == shift.numel() == 1:
            self.post_ops.append(("linear", scale.item(), shift.item()))
            return
        if (scale != 1).any():
            self.post_ops.append(("mul", as_operand(scale)))
        if shift.any():
            self.post_ops.append(("add", as_operand(shift)))

    def pack(self, max_packed_bytes: int) -> Native:
        raise NotImplementedError


def as_operand(values: Tensor) -> Tensor | float:
    return values.item() if values.numel() == 1 else values.to(torch.float32, copy=True)


class Pooling(Layer):
    def pack(self, max_packed_bytes: int) -> Native:
        return _native.Pool(self.options, _post_ops.parse(self.post_ops))


class Normalisation(Layer):
    def pack(self, max_packed_bytes: int) -> Native:
        size, alpha, beta, k = self.options
        return _lrn.layer(size, alpha, beta, k, False, "pytorch")


class Convolution(Layer):
    def __init__(
        self,
        ranks: Sequence[int],
        options: _options.ConvOptions,
        weight: Tensor,
        bias: Tensor | None,
    ) -> None:
        super().__init__(ranks, options)
        _, _, _, self._groups, _, self._is_transposed, _ = options
        self.weight = weight
        self._channels = weight.shape[1] * self._groups if self._is_transposed else weight.shape[0]
        self._scale: Tensor | None = None
        self._bias = None if bias is None else bias.double()

    def contents(self) -> tuple[Any, ...]:
        return *super().contents(), self.weight, self._scale, self._bias

    def scale_and_shift(self, scale: Tensor, shift: Tensor) -> None:
        total = (scale if self._scale is None else self._scale * scale).expand(self._channels)
        if self.post_ops or not self._can_fold(total):
            return super().scale_and_shift(scale, shift)
        bias = shift if self._bias is None else self._bias * scale + shift
        self._bias = bias.expand(self._channels)
        self._scale = None if (total == 1).all() else total
        return None

    def pack(self, max_packed_bytes: int) -> Native:
        weight, bias = borrow(self.weight), None if self._bias is None else self._bias.float()
        if self._scale is not None:
            weight = (self._by_group(weight) * self._spread(self._scale.float())).flatten(0, 1)
        if weight.dim() == 2:
            weight = weight[..., None, None, None]
        steps = _post_ops.parse(self.post_ops)
        return _native.Layer(weight, bias, self.options, steps, max_packed_bytes)

    def _can_fold(self, scale: Tensor) -> bool:
        """Weights of 16 bits would be rounded again, and float16 has hardly any range."""
        if (scale == 1).all():
            return True
        if self.weight.dtype is not torch.float32:
            return False
        least, most = _FOLDED_RANGE
        factors = self._spread(scale.abs())
        sizes = torch.stack([factors, factors * self._peaks])
        return bool(((sizes == 0) | ((least < sizes) & (sizes < most))).all())

    @functools.cached_property
    def _peaks(self) -> Tensor:
        """The size of each output channel's largest weight."""
        grouped = self._by_group(self.weight)
        axes = (1 if self._is_transposed else 2, *range(3, grouped.dim()))
        return torch.maximum(grouped.amax(axes, True), -grouped.amin(axes, True))

    def _by_group(self, weight: Tensor) -> Tensor:
        return weight.unflatten(0, (self._groups, -1))

    def _spread(self, values: Tensor) -> Tensor:
        """One for each output channel, so that they broadcast over the weights by group."""
        shape = (self._groups, 1, -1) if self._is_transposed else (self._groups, -1, 1)
        return values.reshape(*shape, *[1] * (self.weight.dim() - 2))


class Linear(Convolution):
    """A 1x1x1 convolution whose channels are the last axis."""

    def channel_axis(self) -> int:
        return len(self.result.shape) - 1


def _conv(
    axes: int,
    input: Node,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Layer:
    options = _options.conv(stride, padding, dilation, groups, "auto")
    if padding == "same" and set(options[0]) != {1}:
        raise Unsupported("PyTorch refuses padding='same' with a stride")
    return Convolution([axes + 2], options, weight, bias)


def _conv_transpose(
    axes: int,
    input: Node,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Layer:
    options = _options.conv(stride, padding, dilation, groups, "auto", True, output_padding)
    return Convolution([axes + 2], options, weight, bias)


def _linear(input: Node, weight: Tensor, bias: Tensor | None = None) -> Layer:
    if weight.dim() != 2:
        raise Unsupported("its weight is not a matrix")
    return Linear(range(1, _MOST_AXES + 1), _options.conv(1, 0, 1, 1, "auto"), weight, bias)


def _max_pool(
    axes: int,
    input: Node,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Layer:
    if return_indices:
        raise Unsupported("it returns indices")
    return _pool(axes, "max", kernel_size, stride, padding, dilation, ceil_mode)


def _avg_pool(
    axes: int,
    input: Node,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Layer:
    if divisor_override is not None:
        raise Unsupported("it has a divisor of its own")
    kind = "average_with_padding" if count_include_pad else "average"
    return _pool(axes, kind, kernel_size, stride, padding, 1, ceil_mode)


def _pool(
    axes: int, kind: str, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> Layer:
    options = _options.pool(kind, size, stride or None, padding, dilation, bool(ceil_mode))
    _, window, _, (before, _), steps, _ = options
    if any(2 * pad > taps for pad, taps in zip(before * axes, window * axes, strict=False)):
        raise Unsupported("PyTorch refuses so much padding")
    if any(before) and set(steps) != {1}:
        raise Unsupported("a window may hold only padding, of which PyTorch makes -inf")
    return Pooling([axes + 2], options)


def _adaptive_pool(
    kind: str, axes: int, input: Node, output_size: Any, return_indices: bool = False
) -> Layer:
    if return_indices or output_size not in (1, (1,) * axes, [1] * axes):
        raise Unsupported("adaptive pooling is taken only if it is global")
    return Pooling([axes + 2], _options.pool(kind, None, None, 0, 1, False))


def _local_response_norm(
    input: Node, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Layer:
    return Normalisation(range(3, _MOST_AXES + 1), (size, alpha, beta, k))


# Each has the signature of PyTorch's function.
_MAKERS: dict[str, Callable[..., Layer]] = {
    "linear": _linear,
    "local_response_norm": _local_response_norm,
}
for _axes in (1, 2, 3):
    _MAKERS |= {
        f"conv{_axes}d": functools.partial(_conv, _axes),
        f"conv_transpose{_axes}d": functools.partial(_conv_transpose, _axes),
        f"max_pool{_axes}d": functools.partial(_max_pool, _axes),
        f"avg_pool{_axes}d": functools.partial(_avg_pool, _axes),
        f"adaptive_max_pool{_axes}d": functools.partial(_adaptive_pool, "max", _axes),
        f"adaptive_avg_pool{_axes}d": functools.partial(_adaptive_pool, "average", _axes),
    }


def recognise(call: Node, constants: Constants) -> Layer | None:
    """None if it is no kind of layer. Raises Unsupported for one that Tilefold cannot run."""
    if call.name not in _MAKERS:
        return None
    reads = nodes_in(call.args[:1] or call.kwargs.get("input"))
    if [node for node in call.inputs() if node not in constants] != reads:
        raise Unsupported("its weights or options depend on the input")
    examples = [node.example for node in (call, *call.inputs())]
    dtypes = {example and example.dtype for example in examples}
    if call.example is None or dtypes != {call.example.dtype} or dtypes - FLOATS.keys():
        raise Unsupported("its tensors are not all plain float32, bfloat16 or float16 on the CPU")
    if any(example and 0 in example.shape for example in examples):
        raise Unsupported("it has an empty tensor")
    bound = constants.bind(call)
    try:
        layer = _MAKERS[call.name](*bound.args, **bound.kwargs)
    except (TypeError, ValueError, IndexError) as error:
        raise Unsupported(f"its arguments are not understood: {error}") from None
    layer.calls, layer.reads = [call], reads
    rank = len(layer.result.shape)
    if rank not in layer.ranks:
        raise Unsupported(f"its input has {rank} dimensions")
    axis = layer.channel_axis()
    layer.order = (*(each for each in range(rank) if each != axis), axis)
    return layer
