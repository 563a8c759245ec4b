"""Parses post-ops such as ("clip", 0, 6) into numbers, by the library's table of them."""

import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple

from . import _options
from ._native import POST_OPS
from ._types import Operand, PostOp


class Step(NamedTuple):
    """One post-op as the native module takes it."""

    kind: int
    alpha: float = 0.0
    beta: float = 0.0
    zero_point: int = 0
    operand: Operand | None = None


SUM = POST_OPS["sum"][0]

# The library's table, with the names that PyTorch has for some of its rows.
_ROWS = {
    **POST_OPS,
    "leaky_relu": (*POST_OPS["relu"][:2], ("slope", 0.01), ("", 0.0)),
    "sigmoid": POST_OPS["logistic"],
    "silu": POST_OPS["swish"],
    "softplus": POST_OPS["soft_relu"],
}
_BINARY = {name for name, (_, takes_operand, _, _) in POST_OPS.items() if takes_operand}
_GELU = {"none": "gelu_erf", "erf": "gelu_erf", "tanh": "gelu_tanh"}
_PRELU_SLOPE = 0.25


def parse(post_ops: Iterable[PostOp], operation: str = "conv") -> list[Step]:
    return [_step(name, parameters, operation) for name, parameters in _split(post_ops, operation)]


def detach_operands(
    post_ops: Iterable[PostOp], operation: str = "conv"
) -> tuple[list[PostOp], list[Operand]]:
    """Moves the operands out of the post-ops, so that a layer need not copy them."""
    detached: list[PostOp] = []
    operands: list[Operand] = []
    for name, parameters in _split(post_ops, operation):
        if name in _BINARY and len(parameters) == 1:
            if parameters[0] is None:
                raise ValueError(
                    f"{operation}: the operand of {name!r} is None, but only a Conv takes "
                    f"operands with a call; write ({name!r}, array)"
                )
            operands.append(parameters[0])
            detached.append((name, None))
        else:
            detached.append((name, *parameters))
    return detached, operands


def _split(post_ops: object, operation: str) -> list[tuple[str, list[Any]]]:
    if isinstance(post_ops, str) or not isinstance(post_ops, Iterable):
        raise TypeError(
            f"{operation}: post_ops must be a list such as ['relu'], but is {post_ops!r}"
        )
    split: list[tuple[str, list[Any]]] = []
    for post_op in post_ops:
        match post_op:
            case str():
                split.append((post_op, []))
            case [str(name), *parameters]:
                split.append((name, parameters))
            case _:
                raise TypeError(
                    f"{operation}: a post-op is a name or a tuple such as ('clip', 0, 6), "
                    f"not {post_op!r}"
                )
    return split


def _step(name: str, parameters: list[Any], operation: str) -> Step:
    if name in _BINARY:
        if not parameters and name != "prelu":
            raise ValueError(
                f"{operation}: the post-op {name!r} needs an operand: ({name!r}, y), where y is a "
                "number, an array, or None for one that comes with each call"
            )
        (operand,) = _at_most(1, name, parameters or [_PRELU_SLOPE], operation)
        return Step(POST_OPS[name][0], operand=operand)
    if name == "sum":
        scale, zero_point = _at_most(2, name, parameters, operation)
        zero_point = 0 if zero_point is None else zero_point
        zero_point = _options.integer("the zero point of 'sum'", zero_point, operation, bits=32)
        return _unary(name, [scale], operation)._replace(zero_point=zero_point)
    if name in _ROWS:
        return _unary(name, parameters, operation)
    if name == "relu6":
        _at_most(0, name, parameters, operation)
        return _step("clip", [0, 6], operation)
    if name == "gelu":
        (form,) = _at_most(1, name, parameters or ["erf"], operation)
        if not isinstance(form, str) or form not in _GELU:
            raise ValueError(
                f"{operation}: the form of 'gelu' is 'erf', 'none' or 'tanh', not {form!r}"
            )
        return _step(_GELU[form], [], operation)
    names = ", ".join(sorted([*_ROWS, "relu6", "gelu"]))
    raise ValueError(f"{operation}: there is no post-op {name!r}; there are {names}")


def _unary(name: str, parameters: list[Any], operation: str) -> Step:
    kind, _, (alpha_name, alpha), (beta_name, beta) = _ROWS[name]
    given = _at_most(bool(alpha_name) + bool(beta_name), name, parameters, operation)
    if alpha_name:
        alpha = _number(name, alpha_name, given[0], alpha, operation)
    if beta_name:
        beta = _number(name, beta_name, given[-1], beta, operation)
    return Step(kind, alpha, beta)


def _at_most(count: int, name: str, parameters: list[Any], operation: str) -> list[Any]:
    """Returns the parameters, filled up to `count` with None, and refuses more than that."""
    if len(parameters) > count:
        most = ("no parameters", "at most one parameter", "at most two parameters")[count]
        raise ValueError(
            f"{operation}: the post-op {name!r} takes {most}, but got {len(parameters)}"
        )
    return parameters + [None] * (count - len(parameters))


def _number(name: str, parameter: str, value: object, default: float, operation: str) -> float:
    if value is None:
        return default
    if not isinstance(value, numbers.Real):
        raise TypeError(
            f"{operation}: the post-op {name!r} takes numbers, but its {parameter} is {value!r}"
        )
    return float(value)
