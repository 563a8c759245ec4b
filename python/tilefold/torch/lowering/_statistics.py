"""The rules for operations that sum along axes: norms, softmax, means and sums."""

import functools
import math
from typing import Any

import torch

from ..._value import Value, as_entries
from ..capture._graph import Node
from ._builder import Builder, Rule, Unsupported, require


def _batch_norm(
    b: Builder,
    input: Node,
    *,
    running_mean: Node | None,
    running_var: Node | None,
    weight: Node | None,
    bias: Node | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Value:
    require(not training and running_mean, "it uses the batch's own statistics")
    parameters = b.weights(running_mean, running_var, weight, bias)
    return b.net.batch_norm(b.value(input), *parameters, epsilon=eps)


def _instance_norm(b: Builder, input: Node, *, use_input_stats: bool, **options: Any) -> Value:
    if not use_input_stats:
        return _batch_norm(b, input, training=False, **options)
    require(options["running_mean"] is None, "it updates its statistics")
    parameters = b.weights(options["weight"], options["bias"])
    return b.net.instance_norm(b.value(input), *parameters, epsilon=options["eps"])


def _group_norm(
    b: Builder,
    input: Node,
    num_groups: int,
    weight: Node | None = None,
    bias: Node | None = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Value:
    return b.net.group_norm(b.value(input), num_groups, *b.weights(weight, bias), epsilon=eps)


def _layer_norm(
    b: Builder,
    input: Node,
    normalized_shape: Any,
    weight: Node | None = None,
    bias: Node | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Value:
    axes = range(-len(b.sizes(normalized_shape)), 0)
    return b.net.layer_norm(b.value(input), *b.weights(weight, bias), axis=axes, epsilon=eps)


def _rms_norm(
    b: Builder,
    input: Node,
    normalized_shape: Any,
    weight: Node | None = None,
    eps: float | None = None,
) -> Value:
    require(b.example(input).dtype is b.result.dtype, "its result has another dtype")
    if eps is None:
        require(b.result.dtype is torch.float32, "PyTorch's releases differ in its epsilon")
        eps = torch.finfo(torch.float32).eps
    axes = range(-len(b.sizes(normalized_shape)), 0)
    return b.net.rms_norm(b.value(input), *b.weights(weight), axis=axes, epsilon=eps)


def _softmax(
    b: Builder, input: Node, dim: int | None, dtype: object = None, _stacklevel: int = 3
) -> Value:
    if dim is None:
        raise Unsupported("it names no dimension")
    return b.net.softmax(b.value(input, b.result.dtype), dim)


def _axes(b: Builder, input: Node, dim: Any) -> list[int]:
    """No axis stands for all."""
    require(b.rank(input), "its input has no dimension")
    return ([] if dim is None else as_entries(dim)) or [*range(b.rank(input))]


def _reduce(
    kind: str,
    b: Builder,
    input: Node,
    dim: Any = None,
    keepdim: bool = False,
    *,
    dtype: object = None,
) -> Value:
    x = b.value(input, b.result.dtype)
    return getattr(b.net, kind)(x, _axes(b, input, dim), keepdims=bool(keepdim))


def _length(b: Builder, input: Node, order: object, dim: Any, keepdim: bool) -> Value:
    """In float32, in which the squares of 16-bit numbers keep their digits."""
    require(order in (2, "fro"), "it is not the Euclidean norm")
    squares = b.value(input, torch.float32).apply("square")
    return b.net.sum(squares, _axes(b, input, dim), keepdims=bool(keepdim)).apply("sqrt")


def _norm(
    b: Builder,
    input: Node,
    p: object = "fro",
    dim: Any = None,
    keepdim: bool = False,
    *,
    dtype: object = None,
) -> Value:
    return b.cast(_length(b, input, p, dim, keepdim), torch.float32)


def _vector_norm(
    b: Builder, x: Node, ord: object = 2, dim: Any = None, keepdim: bool = False
) -> Value:
    return _norm(b, x, ord, dim, keepdim)


def _normalize(b: Builder, input: Node, *, p: float, dim: Any, eps: float, out: None) -> Value:
    require(out is None and b.result.dtype is torch.float32, "it is not a plain one in float32")
    return b.value(input) / _length(b, input, p, dim, True).apply("max", eps)


def _variance(
    is_root: bool,
    b: Builder,
    input: Node,
    dim: Any = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Value:
    require(not isinstance(dim, bool), "its arguments are not understood")
    x, axes = b.value(input, torch.float32), _axes(b, input, dim)
    squares = (x - b.net.mean(x, axes, keepdims=True)).apply("square")
    result = b.net.mean(squares, axes, keepdims=bool(keepdim))
    if correction := unbiased if correction is None else correction:
        count = math.prod(b.fixed_extent(input, axis) or 0 for axis in axes)
        require(count > max(correction, 0), "its divisor depends on a size")
        result *= count / (count - correction)
    return b.cast(result.apply("sqrt") if is_root else result, torch.float32)


RULES: dict[str, Rule] = {
    "batch_norm": _batch_norm,
    "instance_norm": _instance_norm,
    "group_norm": _group_norm,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "softmax": _softmax,
    "sum": functools.partial(_reduce, "sum"),
    "mean": functools.partial(_reduce, "mean"),
    "norm": _norm,
    "linalg_vector_norm": _vector_norm,
    "normalize": _normalize,
    "var": functools.partial(_variance, False),
    "std": functools.partial(_variance, True),
}
