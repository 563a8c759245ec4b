"""Quantized models in both forms. The CPU provider's results without its rewrites are the judge."""

import numpy as np
import pytest

from graphs import Graph, assert_whole, check, feeds, left, options, plain_session
from tilefold.onnx._report import reported_session


def assert_within_a_step(model, x):
    """Sums that are near a tie may round either way."""
    session, verdicts = reported_session(model, options(), claim="all")
    (result,), (wanted,) = session.run(None, feeds(x)), plain_session(model).run(None, feeds(x))
    assert_whole(verdicts)
    assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
    assert wanted.std() > 5
    assert np.abs(result.astype(int) - wanted).max() <= 1
    assert (result != wanted).mean() < 0.01


def stored_weights(g, dtype, zero_point, has_channel_scales):
    """They have seven bits, since the CPU provider saturates with more."""
    values = (g.rng.integers(-60, 60, (16, 16, 3, 3)) + zero_point).astype(dtype)
    scales = g.rng.uniform(0.002, 0.003, 16 if has_channel_scales else ()).astype(np.float32)
    return values, scales, np.full(scales.shape, zero_point, dtype)


WEIGHTS = [(np.int8, 0, True), (np.int8, 0, False), (np.uint8, 128, True), (np.uint8, 97, False)]
PADDINGS = [{"pads": [1] * 4}, {"auto_pad": "SAME_LOWER", "strides": [2, 2]}]


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("zero", [np.uint8(101), np.int8(-3)])
def test_qdq_conv(zero, weights, padding):
    g = Graph()
    values, scales, zero_points = stored_weights(g, *weights)
    x = g.DequantizeLinear(g.QuantizeLinear(g.input([1, 16, "h", "w"]), 0.03, zero), 0.03, zero)
    sums = g.rng.integers(-9000, 9000, 16, np.int32)
    bias = g.DequantizeLinear(sums, scales * np.float32(0.03), axis=0)
    y = g.Conv(x, g.DequantizeLinear(values, scales, zero_points, axis=0), bias, **padding)
    y = g.DequantizeLinear(g.QuantizeLinear(y, 0.04, zero), 0.04, zero)
    y = g.QuantizeLinear(g.MaxPool(y, kernel_shape=[2, 2]), 0.04, zero)
    assert_within_a_step(g.model(y), g.normal(1, 16, 10, 9))


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("weights", WEIGHTS)
def test_qlinear_conv(weights, padding):
    g = Graph()
    x, of_x, of_y = (
        g.input([1, 16, "h", "w"], np.uint8),
        (0.01, np.uint8(120)),
        (0.04, np.uint8(99)),
    )
    bias = g.rng.integers(-9000, 9000, 16, np.int32)
    y = g.QLinearConv(x, *of_x, *stored_weights(g, *weights), *of_y, bias, **padding)
    y = g.QLinearAdd(y, *of_y, y, *of_y, 0.0913, np.uint8(80), domain="com.microsoft")
    assert_within_a_step(g.model(y), g.rng.integers(0, 256, (1, 16, 10, 9), np.uint8))


def test_the_sums_of_a_qdq_conv_are_integers():
    """In f32, the small product would be lost between the large ones."""
    g = Graph()
    weights = np.concatenate([[127] * 2047, [1], [-127] * 2047]).astype(np.int8).reshape(1, -1, 1)
    x = g.DequantizeLinear(g.input([1, 4095, 1], np.uint8), 0.3, np.uint8(0))
    y = g.Conv(x, g.DequantizeLinear(weights, 0.7, np.int8(0)))
    session, verdicts = reported_session(g.model(y), options(), claim="all")
    values = np.where(weights == 1, 1, 255).astype(np.uint8)
    assert_whole(verdicts)
    assert session.run(None, feeds(values))[0] == np.float32(0.3) * np.float32(0.7)


def test_ties_are_rounded_before_the_zero_point_is_added():
    g = Graph()
    y = g.QuantizeLinear(g.input([40]), 3.0, np.uint8(31))
    assert_whole(check(g.model(y), [np.arange(-30, 30, 1.5, np.float32)]))


def test_a_node_that_is_left_keeps_its_quantizers():
    g = Graph()
    grid = 0.05, np.uint8(128)
    x = g.DequantizeLinear(g.QuantizeLinear(g.Relu(g.input([2, 8])), *grid), *grid)
    weights = g.DequantizeLinear(g.rng.integers(-9, 9, (8, 8), np.int8), 0.13, np.int8(0))
    verdicts = check(g.model(g.QuantizeLinear(g.MatMul(x, weights), *grid)), [g.normal(2, 8)])
    assert sorted(left(verdicts)) == [*["DequantizeLinear"] * 2, "MatMul", "QuantizeLinear"]
