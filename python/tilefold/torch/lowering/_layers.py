"""The rules for layers: convolutions, products of matrices, pooling and resizing."""

import fractions
import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from ..._value import Value, as_entries
from ..capture._graph import Node
from ._builder import Builder, Extent, Rule, Unsupported, require

# Adaptive pooling takes a step for each place along an axis, unless its windows are known.
_MOST_ADAPTIVE_PLACES = 32
_FINEST_SCALE = 1 << 16


def _image(b: Builder, input: Node, axes: int) -> Value:
    require(b.rank(input) == axes + 2, f"its input has {b.rank(input)} dimensions")
    return b.value(input)


def _parameters(b: Builder, input: Node, weight: Node, bias: Node | None) -> list[Any]:
    dtypes = {b.example(node).dtype for node in (input, weight, bias) if node}
    require(dtypes == {b.result.dtype}, "its tensors differ in dtype")
    return b.weights(weight, bias)


def _conv(
    axes: int,
    b: Builder,
    input: Node,
    weight: Node,
    bias: Node | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Value:
    is_strided = set(as_entries(stride)) != {1}
    require(padding != "same" or not is_strided, "PyTorch refuses padding='same' with a stride")
    x, parameters = _image(b, input, axes), _parameters(b, input, weight, bias)
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return b.net.conv(x, *parameters, algorithm=b.algorithm, **options)


def _conv_transpose(
    axes: int,
    b: Builder,
    input: Node,
    weight: Node,
    bias: Node | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Value:
    x, parameters = _image(b, input, axes), _parameters(b, input, weight, bias)
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return b.net.conv_transpose(
        x, *parameters, algorithm=b.algorithm, output_padding=output_padding, **options
    )


def _linear(b: Builder, input: Node, weight: Node, bias: Node | None = None) -> Value:
    require(b.rank(weight) == 2, "its weight is not a matrix")
    return b.net.linear(b.value(input), *_parameters(b, input, weight, bias))


def _matmul(b: Builder, input: Node, other: Node) -> Value:
    require(b.example(input).dtype is b.example(other).dtype, "its tensors differ in dtype")
    if b.is_constant(other) and b.rank(other) == 2:
        return b.net.linear(b.value(input), b.weight(other).T)
    left, right = b.value(input), b.value(other)
    if b.rank(other) == 1:
        product = (left[None] if b.rank(input) == 1 else left) @ right[:, None]
        return product[0, 0] if b.rank(input) == 1 else product[..., 0]
    return (left[None] @ right)[..., 0, :] if b.rank(input) == 1 else left @ right


def _attention(
    b: Builder,
    query: Node,
    key: Node,
    value: Node,
    attn_mask: Node | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Value:
    require(attn_mask is None and not is_causal, "it has a mask")
    require(dropout_p == 0 and not enable_gqa, "it has dropout or grouped queries")
    require(len({b.example(x).dtype for x in (query, key, value)}) == 1, "its dtypes differ")
    if scale is None:
        depth = b.fixed_extent(query, -1)
        if depth is None:
            raise Unsupported("its scale depends on a size")
        scale = 1 / math.sqrt(depth)
    # The scores of 16-bit tensors would lose their digits or overflow.
    q, k, v = (b.value(x, torch.float32) for x in (query, key, value))
    *leading, keys, channels = range(b.rank(key))
    scores = q @ k.transpose(*leading, channels, keys) * scale
    return b.cast(b.net.softmax(scores) @ v, torch.float32)


def _max_pool(
    axes: int,
    b: Builder,
    input: Node,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Value:
    require(not return_indices, "it returns indices")
    require(
        not any(as_entries(padding)) or set(as_entries(dilation)) == {1},
        "a window may hold only padding, of which PyTorch makes -inf",
    )
    options = {"stride": stride or None, "padding": padding, "dilation": dilation}
    return b.net.max_pool(_image(b, input, axes), kernel_size, ceil_mode=bool(ceil_mode), **options)


def _avg_pool(
    axes: int,
    b: Builder,
    input: Node,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Value:
    require(divisor_override is None, "it has a divisor of its own")
    return b.net.avg_pool(
        _image(b, input, axes),
        kernel_size,
        stride=stride or None,
        padding=padding,
        ceil_mode=bool(ceil_mode),
        count_include_pad=bool(count_include_pad),
    )


def _adaptive_pool(
    kind: str, axes: int, b: Builder, input: Node, output_size: Any, return_indices: bool = False
) -> Value:
    require(not return_indices, "it returns indices")
    x, pool = _image(b, input, axes), getattr(b.net, f"{kind}_pool")
    windows: list[int | None] = []
    uneven: dict[int, int] = {}
    for axis, count in enumerate(_per_axis(output_size, axes), 2):
        require(count is None or type(count) is int, "its result's size depends on the input")
        extent = b.fixed_extent(input, axis)
        if count == 1 or (count and extent and extent % count == 0):
            windows.append(None if count == 1 else extent // count)
        else:
            windows.append(1)
            uneven |= {axis: count} if count else {}
    if not uneven:
        return pool(x, windows)
    require(max(uneven.values()) <= _MOST_ADAPTIVE_PLACES, "it has too many uneven windows")
    x = b.value(input, torch.float32)  # It is rounded only once.
    if set(windows) != {1}:
        x = pool(x, windows)
    for axis, count in uneven.items():
        x = b.net.concat(_pool_places(pool, x, axes, axis, b.extent(input, axis), count), axis)
    return b.cast(x, torch.float32)


def _pool_places(
    pool: Callable[..., Value], x: Value, axes: int, axis: int, extent: Extent, count: int
) -> list[Value]:
    """Pools each of PyTorch's adaptive windows along one axis."""
    window = [None if each == axis else 1 for each in range(2, axes + 2)]
    parts = (slice(extent * i // count, -(extent * -(i + 1) // count)) for i in range(count))
    return [pool(x[(*[slice(None)] * axis, part)], window) for part in parts]


def _per_axis(option: Any, axes: int) -> list[Any]:
    entries = as_entries(option)
    return entries * axes if len(entries) == 1 else entries


def _local_response_norm(
    b: Builder, input: Node, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Value:
    return b.net.lrn(b.value(input), size, alpha=alpha, beta=beta, k=k)


def _interpolate(
    b: Builder,
    input: Node,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Value:
    is_linear, axes = mode in ("linear", "bilinear", "trilinear"), b.rank(input) - 2
    require(is_linear or mode in ("nearest", "nearest-exact"), f"its mode is {mode!r}")
    require(not antialias, "it is antialiased")
    x = b.value(input)
    scales = [] if scale_factor is None else _per_axis(scale_factor, axes)
    sizes = [] if size is None else b.sizes(size)
    require(all(isinstance(scale, (int, float)) for scale in scales), "its scale is computed")
    if recompute_scale_factor and scales:
        ratios = [*map(fractions.Fraction, scales)]  # Their products are exact in PyTorch too.
        require(all(each.denominator <= _FINEST_SCALE for each in ratios), "its size is rounded")
        pairs = zip(b.shape(input)[2:], ratios, strict=True)
        scales, sizes = [], [size * each.numerator // each.denominator for size, each in pairs]
    return b.net.resize(
        x,
        scale=scales,
        size=sizes,
        mode="linear" if is_linear else "nearest",
        coordinates="pytorch_corners"
        if align_corners
        else "pytorch_exact"
        if mode == "nearest-exact"
        else "pytorch",
    )


# The results of these are channels-last in a network.
SPATIAL: dict[str, Rule] = {
    "local_response_norm": _local_response_norm,
    **{
        f"{name}{axes}d": functools.partial(rule, axes)
        for name, rule in dict[str, Rule](
            conv=_conv,
            conv_transpose=_conv_transpose,
            max_pool=_max_pool,
            avg_pool=_avg_pool,
            adaptive_max_pool=functools.partial(_adaptive_pool, "max"),
            adaptive_avg_pool=functools.partial(_adaptive_pool, "avg"),
        ).items()
        for axes in (1, 2, 3)
    },
}
PRODUCTS: dict[str, Rule] = {
    "matmul": _matmul,
    "bmm": _matmul,
    "mm": _matmul,
    "scaled_dot_product_attention": _attention,
}
RULES: dict[str, Rule] = {**SPATIAL, **PRODUCTS, "linear": _linear, "interpolate": _interpolate}
