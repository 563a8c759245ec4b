"""The calls that Tilefold can run, with whatever has been fused into them."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import _lrn, _native, _options, _post_ops
from ._graph import Node, nodes_in
from ._host import is_ordinary

Native = _native.Layer | _native.Pool | _native.Lrn


class Unsupported(Exception):
    """A call must stay in PyTorch. The message says why, for the report."""


@dataclasses.dataclass(eq=False)
class Layer:
    rank: int  # Of its input and its result; 0 for any.
    options: Any
    calls: list[Node] = dataclasses.field(default_factory=list)  # What it stands for, in order.
    reads: list[Node] = dataclasses.field(default_factory=list)  # Its input, then its operands.
    post_ops: list[tuple[Any, ...]] = dataclasses.field(default_factory=list)
    dtypes: set[torch.dtype] = dataclasses.field(default_factory=set)  # Its input needs them.
    refusal: str | None = None  # Why PyTorch ran it, the last time that it did.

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
    return values.item() if values.numel() == 1 else values.float()


class Pooling(Layer):
    def pack(self, max_packed_bytes: int) -> Native:
        return _native.Pool(self.options, _post_ops.parse(self.post_ops))


class Normalisation(Layer):
    def pack(self, max_packed_bytes: int) -> Native:
        size, alpha, beta, k = self.options
        return _lrn.layer(size, alpha, beta, k, False, "pytorch")


class Convolution(Layer):
    def __init__(
        self, rank: int, options: _options.ConvOptions, weight: Tensor, bias: Tensor | None
    ) -> None:
        super().__init__(rank, options, dtypes={t.dtype for t in (weight, bias) if t is not None})
        _, _, _, self._groups, _, self._is_transposed, _ = options
        self.weight = weight
        self.channels = weight.shape[1] * self._groups if self._is_transposed else weight.shape[0]
        self._scale: Tensor | None = None
        self._bias = bias

    def scale_and_shift(self, scale: Tensor, shift: Tensor) -> None:
        if self.post_ops or not scale.isfinite().all():
            return super().scale_and_shift(scale, shift)
        bias = shift if self._bias is None else self._bias * scale + shift
        self._bias = bias.expand(self.channels)
        self._scale = (scale if self._scale is None else self._scale * scale).expand(self.channels)
        return None

    def pack(self, max_packed_bytes: int) -> Native:
        weight, bias = self.weight, None if self._bias is None else self._bias.float()
        if self._scale is not None:
            grouped = weight.unflatten(0, (self._groups, -1))
            shape = (self._groups, 1, -1) if self._is_transposed else (self._groups, -1, 1)
            scale = self._scale.float().reshape(*shape, *[1] * (weight.dim() - 2))
            weight = (grouped * scale).flatten(0, 1).to(weight.dtype)
        steps = _post_ops.parse(self.post_ops)
        return _native.Layer(weight, bias, self.options, steps, max_packed_bytes)


class Linear(Convolution):
    """A 1x1x1 convolution whose channels are the last axis."""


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
    return Convolution(axes + 2, options, weight, bias)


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
    return Convolution(axes + 2, options, weight, bias)


def _linear(input: Node, weight: Tensor, bias: Tensor | None = None) -> Layer:
    if weight.dim() != 2:
        raise Unsupported("its weight is not a matrix")
    return Linear(0, _options.conv(1, 0, 1, 1, "auto"), weight[..., None, None, None], bias)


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
    return Pooling(axes + 2, options)


def _adaptive_pool(
    kind: str, axes: int, input: Node, output_size: Any, return_indices: bool = False
) -> Layer:
    if return_indices or output_size not in (1, (1,) * axes, [1] * axes):
        raise Unsupported("adaptive pooling is taken only if it is global")
    return Pooling(axes + 2, _options.pool(kind, None, None, 0, 1, False))


def _local_response_norm(
    input: Node, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Layer:
    return Normalisation(0, (size, alpha, beta, k))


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


def recognise(call: Node) -> Layer | None:
    """None if it is no kind of layer. Raises Unsupported for one that Tilefold cannot run."""
    if call.name not in _MAKERS:
        return None
    if call.inputs() != nodes_in(call.args[:1] or call.kwargs.get("input")) or not call.inputs():
        raise Unsupported("its weights or options depend on the input")
    require_ordinary_constants(call)
    try:
        layer = _MAKERS[call.name](*call.args, **call.kwargs)
    except (TypeError, ValueError, IndexError) as error:
        raise Unsupported(f"its arguments are not understood: {error}") from None
    layer.calls, layer.reads = [call], call.inputs()
    return layer


def require_ordinary_constants(call: Node) -> None:
    if not all(is_ordinary(leaf) for leaf in call.leaves() if isinstance(leaf, Tensor)):
        raise Unsupported("its weights are not plain float32, bfloat16 or float16 on the CPU")
