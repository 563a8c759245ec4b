"""Each name means its formula, with PyTorch's defaults."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

import reference
import tilefold
from reference import assert_close, assert_exact, channels_last, integers, normal

ROOT = Path(__file__).parents[2]


def logistic(x):
    return 1 / (1 + np.exp(-x))


def gelu_erf(x):
    return x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))


def gelu_tanh(x):
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


UNARY = {
    "relu": lambda x: np.maximum(x, 0),
    ("relu", 0.2): lambda x: np.maximum(x, 0.2 * x),
    "leaky_relu": lambda x: np.maximum(x, 0.01 * x),
    ("leaky_relu", 0.3): lambda x: np.maximum(x, 0.3 * x),
    "prelu": lambda x: np.maximum(x, 0.25 * x),
    "relu6": lambda x: np.clip(x, 0, 6),
    ("clip", -1, 2): lambda x: np.clip(x, -1, 2),
    ("clip", None, 2): lambda x: np.minimum(x, 2),
    ("clip", -1, None): lambda x: np.maximum(x, -1),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    ("elu", 2): lambda x: np.where(x > 0, x, 2 * np.expm1(x)),
    "gelu": gelu_erf,
    "gelu_erf": gelu_erf,
    ("gelu", "none"): gelu_erf,
    "gelu_tanh": gelu_tanh,
    ("gelu", "tanh"): gelu_tanh,
    "swish": lambda x: x * logistic(x),
    "silu": lambda x: x * logistic(x),
    ("swish", 1.702): lambda x: x * logistic(1.702 * x),
    "hardswish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "hardsigmoid": lambda x: np.clip(x + 3, 0, 6) / 6,
    ("hardsigmoid", 0.2, 0.4): lambda x: np.clip(0.2 * x + 0.4, 0, 1),
    "logistic": logistic,
    "sigmoid": logistic,
    "tanh": np.tanh,
    "mish": lambda x: x * np.tanh(np.log1p(np.exp(x))),
    ("linear", 3): lambda x: 3 * x,
    ("linear", 3, -2): lambda x: 3 * x - 2,
    "abs": np.abs,
    "square": np.square,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "softplus": lambda x: np.log1p(np.exp(x)),
    ("soft_relu", 2): lambda x: np.log1p(np.exp(2 * x)) / 2,
    ("pow", 0): lambda x: 1 + 0 * x,
    ("pow", 3): lambda x: x**3,
    ("pow", 1.5): lambda x: x**1.5,
    "round": np.rint,
    "erf": np.vectorize(math.erf),
    "sin": np.sin,
    "cos": np.cos,
}
BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "min": np.minimum,
    "max": np.maximum,
    "prelu": lambda x, slope: np.where(x > 0, x, slope * x),
}


@pytest.mark.parametrize(
    ("path", "pattern"),
    [
        ("include/tilefold/tilefold.h", r"TILEFOLD_POST_{NAME} = {number}\b"),
        ("include/tilefold/cpp/post_ops.hpp", r"PostOp {name}\([^;]*TILEFOLD_POST_{NAME}[,}}]"),
        ("docs/python.md", r"(?m)^\|.*`{name}`"),
    ],
)
def test_every_row_of_the_table_is_in(path, pattern):
    text = (ROOT / path).read_text()
    missing = [
        name
        for name, (number, *_) in tilefold._native.POST_OPS.items()
        if not re.search(pattern.format(name=name, NAME=name.upper(), number=number), text)
    ]
    assert not missing, f"{path} lacks these post-ops"


def test_every_constant_of_the_c_header_is_in_the_table():
    names = re.findall(r"TILEFOLD_POST_(\w+) =", (ROOT / "include/tilefold/tilefold.h").read_text())
    assert {name.lower() for name in names} == set(tilefold._native.POST_OPS), (
        "include/tilefold/cpp/post_op_table.hpp needs a row for each"
    )


@pytest.mark.parametrize("post_op", UNARY, ids=str)
def test_unary(post_op):
    x = np.append(np.linspace(-8, 8, 257), np.nan).astype(np.float32)[None, None]
    with np.errstate(all="ignore"):
        expected = UNARY[post_op](x.astype(np.float64))
    y = tilefold.conv(x, np.ones((1, 1, 1), np.float32), post_ops=[post_op])
    np.testing.assert_allclose(y, expected, rtol=2e-6, atol=1e-6)


@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize("shape", [(), (5,), (5, 1, 1), (4, 5), (2, 1, 4, 1), (2, 5, 4, 5)])
def test_binary_with_an_operand_held_or_passed(rng, name, shape):
    # As many columns as channels, so that an operand on the wrong axis would broadcast too.
    x, w = integers(rng, 2, 3, 5, 6), integers(rng, 5, 3, 2, 2)
    operand = np.array(rng.choice([-4, -0.5, 2, 8], shape), np.float32)
    expected = BINARY[name](
        reference.conv(x, w), operand[:, None, None] if operand.ndim == 1 else operand
    )
    assert_exact(tilefold.conv(x, w, post_ops=[(name, operand)]), expected)
    assert_exact(tilefold.Conv(w, post_ops=[(name, operand)])(x), expected)
    assert_exact(tilefold.Conv(w, post_ops=[(name, None)])(x, operands=[operand]), expected)


@pytest.mark.parametrize("number", [3, 3.0, np.float64(3), np.float32(3), np.int64(3)], ids=repr)
def test_numbers_as_operands(rng, number):
    x, w = integers(rng, 1, 3, 9), integers(rng, 4, 3, 2)
    layer = tilefold.Conv(w, post_ops=[("mul", number), ("sub", None), ("mul", None)])
    assert_exact(layer(x, operands=(number, -2)), (reference.conv(x, w) * 3 - 3) * -2)


@pytest.mark.parametrize("algorithm", ["direct", "winograd"])
def test_a_chain_runs_in_order(rng, algorithm):
    x, w, bias = normal(rng, 2, 8, 9, 9), normal(rng, 20, 8, 3, 3) / 8, normal(rng, 20)
    residual, scale = channels_last(normal(rng, 2, 20, 7, 7)), normal(rng, 20)
    post_ops = [("add", None), ("clip", 0, 2), ("mul", None), "gelu"]
    layer = tilefold.Conv(w, bias, algorithm=algorithm, post_ops=post_ops)
    expected = gelu_erf(np.clip(reference.conv(x, w, bias) + residual, 0, 2) * scale[:, None, None])
    assert_close(layer(x, operands=[residual, scale]), expected)


@pytest.mark.parametrize(("post_op", "scale"), [("sum", 1), (("sum", -2), -2)])
def test_sum(rng, post_op, scale):
    x, w, out = integers(rng, 1, 3, 9), integers(rng, 4, 3, 2), integers(rng, 1, 4, 8)
    expected = reference.conv(x, w) + scale * out
    assert_exact(tilefold.conv(x, w, post_ops=[post_op], out=out), expected)


def test_an_operand_may_be_the_output(rng):
    x, w, out = integers(rng, 1, 3, 9), integers(rng, 4, 3, 2), integers(rng, 1, 4, 8)
    expected = reference.conv(x, w) * out
    assert_exact(tilefold.conv(x, w, post_ops=[("mul", out)], out=out), expected)
