"""The rules for element-wise arithmetic and activations."""

import functools
import math
from typing import Any

import torch

from ..._value import Value
from ..capture._graph import Node
from ._builder import Builder, Rule, Unsupported, require

# Their post-ops have the same names, and need no parameters.
_PLAIN = (
    *("relu", "relu6", "silu", "mish", "hardswish", "hardsigmoid", "sigmoid", "tanh"),
    *("abs", "square", "sqrt", "exp", "log", "round", "erf", "sin", "cos"),
)
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
_SOFTPLUS_THRESHOLD = 20  # From there on, softplus(x) is x in float32.


def _number(value: object) -> float:
    if isinstance(value, Node) and value.is_number:
        raise Unsupported("it takes a size")
    if not isinstance(value, (int, float)) or math.isnan(value):
        raise Unsupported("its parameters are not numbers")
    return value


def _unary(post_op: str) -> Rule:
    return lambda b, input, inplace=False: b.value(input).apply(post_op)


def _working_dtype(b: Builder, *operands: object) -> torch.dtype:
    """Mixed dtypes meet in float32."""
    dtypes = {b.example(each).dtype for each in operands if isinstance(each, Node)}
    return b.result.dtype if dtypes == {b.result.dtype} else torch.float32


def _operand(b: Builder, operand: object, beside: object, dtype: torch.dtype) -> Value | float:
    if not isinstance(operand, Node):
        return _number(operand)
    if operand.name == "expand_as" and operand.args[1:] == (beside,):  # It is broadcast anyway.
        operand = operand.args[0]
    return b.value(operand, dtype)


def _binary(post_op: str, b: Builder, input: Any, other: Any, *, alpha: float = 1) -> Value:
    dtype = _working_dtype(b, input, other) if alpha == 1 else torch.float32
    x, y = _operand(b, input, other, dtype), _operand(b, other, input, dtype)
    if alpha != 1:
        y = y * _number(alpha)
    if not isinstance(x, (int, float)):
        return b.cast(x.apply(post_op, y), dtype)
    reflected = getattr(y, f"__r{'truediv' if post_op == 'div' else post_op}__")
    return b.cast(reflected(x), dtype)


def _div(b: Builder, input: Any, other: Any, *, rounding_mode: str | None = None) -> Value:
    require(rounding_mode is None, "it rounds its quotient")
    return _binary("div", b, input, other)


def _extreme(post_op: str, b: Builder, input: Node, other: Node) -> Value:
    require(isinstance(other, Node), "it reduces")
    return _binary(post_op, b, input, other)


def _addcmul(b: Builder, input: Node, tensor1: Node, tensor2: Node, *, value: float = 1) -> Value:
    x, y, z = (b.value(each, torch.float32) for each in (input, tensor1, tensor2))
    return b.cast(x + (y * z if value == 1 else y * z * _number(value)), torch.float32)


def _pow(b: Builder, input: Node, exponent: float) -> Value:
    x, exponent = b.value(input), _number(exponent)
    require(exponent != 0 and math.isfinite(exponent), "its exponent is 0 or infinite")
    if exponent == 0.5:  # PyTorch takes a root, which differs from the power at -inf and at -0.
        return x.apply("sqrt")
    return x.apply("sqrt") ** -1 if exponent == -0.5 else x**exponent


def _clamp(b: Builder, input: Node, min: Any = None, max: Any = None) -> Value:
    if isinstance(min, Node) or isinstance(max, Node):
        dtype = _working_dtype(b, input, min, max)
        x = b.value(input, dtype)
        for post_op, bound in ("max", min), ("min", max):
            x = x if bound is None else x.apply(post_op, b.value(bound, dtype))
        return b.cast(x, dtype)
    low = -math.inf if min is None else _number(min)
    high = math.inf if max is None else _number(max)
    require(low <= high, "its bounds are the wrong way round")
    largest = torch.finfo(b.result.dtype).max
    require(
        all(math.isinf(bound) or abs(bound) <= largest for bound in (low, high)),
        "its bounds do not fit its dtype",
    )
    return b.value(input).apply("clip", low, high)


def _hardtanh(
    b: Builder, input: Node, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Value:
    return _clamp(b, input, min_val, max_val)


def _leaky_relu(
    b: Builder, input: Node, negative_slope: float = 0.01, inplace: bool = False
) -> Value:
    return b.value(input).apply("leaky_relu", _number(negative_slope))


def _prelu(b: Builder, input: Node, weight: Node) -> Value:
    rank = b.rank(input)
    shape = [-1, *[1] * (rank - 2)] if rank > 1 else []
    return b.value(input).apply("prelu", b.net.constant(b.weight(weight).reshape(shape)))


def _elu(b: Builder, input: Node, alpha: float = 1.0, inplace: bool = False) -> Value:
    return b.value(input).apply("elu", _number(alpha))


def _selu(b: Builder, input: Node, inplace: bool = False) -> Value:
    return _elu(b, input, _SELU_ALPHA) * _SELU_SCALE


def _softplus(b: Builder, input: Node, beta: float = 1.0, threshold: float = 20.0) -> Value:
    require(_number(threshold) >= _SOFTPLUS_THRESHOLD, "its threshold is low")
    return b.value(input).apply("softplus", _number(beta))


def _glu(b: Builder, input: Node, dim: int = -1) -> Value:
    halves = b.net.split(b.value(input), 2, dim)
    return halves[0] * halves[1].apply("sigmoid")


RULES: dict[str, Rule] = {
    **{name: _unary(name) for name in _PLAIN},
    **{name: functools.partial(_binary, name) for name in ("add", "sub", "mul")},
    **dict.fromkeys(("div", "truediv", "true_divide"), _div),
    **dict.fromkeys(("min", "minimum"), functools.partial(_extreme, "min")),
    **dict.fromkeys(("max", "maximum"), functools.partial(_extreme, "max")),
    **dict.fromkeys(("clamp", "clip"), _clamp),
    "clamp_min": lambda b, input, min: _clamp(b, input, min=min),
    "clamp_max": lambda b, input, max: _clamp(b, input, max=max),
    "rsub": lambda b, input, other: _binary("sub", b, other, input),
    "neg": lambda b, input: -b.value(input),
    "reciprocal": lambda b, input: _pow(b, input, -1),
    "rsqrt": lambda b, input: _pow(b, input, -0.5),
    "gelu": lambda b, input, approximate="none": b.value(input).apply("gelu", approximate),
    "addcmul": _addcmul,
    "pow": _pow,
    "hardtanh": _hardtanh,
    "leaky_relu": _leaky_relu,
    "prelu": _prelu,
    "elu": _elu,
    "selu": _selu,
    "softplus": _softplus,
    "glu": _glu,
}
