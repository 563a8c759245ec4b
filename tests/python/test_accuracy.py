"""Default settings are right on hard data, on hand-made weights, and in long sums."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import reference
import tilefold
from reference import assert_exact, channels_last, integers, normal

# For each rank, a size and channels at which `auto` chooses Winograd.
SHAPES = {1: (64, (300,), 7), 2: (32, (26, 26), 3), 3: (32, (12, 12, 12), 3)}


def relative_errors(actual, expected, axis=None):
    error = np.linalg.norm(actual.astype(float) - expected, axis=axis)
    return error / np.maximum(np.linalg.norm(expected, axis=axis), 1e-300)


def is_direct(function, *arguments, **options):
    auto = function(*arguments, **options)
    return np.array_equal(auto, function(*arguments, algorithm="direct", **options))


def with_a_box(x, kind):
    box = (..., *[slice(3, 8)] * (x.ndim - 2))
    x[box] = {"fill": -9999, "hole": 0, "step": 3000 * x[box]}[kind]
    return x


@pytest.mark.parametrize("kind", ["fill", "hole", "step"])
@pytest.mark.parametrize("dtype", [np.float32, bfloat16, np.float16], ids=lambda t: t.__name__)
@pytest.mark.parametrize("rank", SHAPES)
def test_every_pixel_is_accurate_beside_unusual_ones(rng, rank, dtype, kind):
    channels, size, taps = SHAPES[rank]
    x = with_a_box(normal(rng, 1, channels, *size), kind).astype(dtype)
    w = normal(rng, channels, channels, *[taps] * rank)
    name = rng.choice(["conv", "conv_transpose"])
    function, options = getattr(tilefold, name), {"padding": 1, "dtype": np.float32}

    y = function(x, w, **options)
    expected = getattr(reference, name)(x.astype(float), w, padding=1)
    assert np.linalg.norm(y - expected) < 2e-5 * np.linalg.norm(expected)
    assert relative_errors(y, expected, axis=1).max() < 1e-3
    assert np.array_equal(y, function(channels_last(x), w, **options))
    assert not is_direct(function, x, w, **options)


@pytest.mark.parametrize("exponent", [-35, -33, -28, -20, -15, 15, 20, 30])
def test_every_pass_is_accurate_at_any_scale(rng, exponent):
    x, other = normal(rng, 2, 2, 32, 26, 26)
    x, w = x * np.float32(10.0**exponent), normal(rng, 32, 32, 3, 3) / 17
    for name, arguments in [
        ("conv", (x, w)),
        ("conv_backward_data", (x, w, x.shape)),
        ("conv_backward_weights", (x, other, w.shape)),
        ("conv_backward_weights", (other, x, w.shape)),
    ]:
        expected = getattr(reference, name)(*arguments, padding=1)
        error = getattr(tilefold, name)(*arguments, padding=1) - expected
        assert np.linalg.norm(error) < 2e-5 * np.linalg.norm(expected)


@pytest.mark.parametrize(("data", "weights"), [(1, 1e-35), (1e-20, 1e-15), (1e-35, 1)])
def test_tiny_products_keep_their_digits(rng, data, weights):
    x, w = normal(rng, 2, 32, 26, 26), normal(rng, 32, 32, 3, 3) * np.float32(weights / 17)
    x[0] *= np.float32(data)  # The other image stays as it is.
    assert relative_errors(tilefold.conv(x, w), reference.conv(x, w), axis=1).max() < 1e-4
    grad_out = normal(rng, 1, 32, 24, 24) * np.float32(weights / 10)
    gradient = tilefold.conv_backward_weights(grad_out, x[:1], w.shape)
    assert (
        relative_errors(
            gradient.ravel(), reference.conv_backward_weights(grad_out, x[:1], w.shape).ravel(), 0
        )
        < 2e-5
    )


@pytest.mark.parametrize("layout", [np.ascontiguousarray, channels_last])
@pytest.mark.parametrize(("channels", "taps", "stride"), [(16, 3, 1), (3, 7, 2)])
def test_values_that_cancel_across_channels_spoil_nothing(rng, channels, taps, stride, layout):
    """The layer takes the difference of two frames."""
    w, first = normal(rng, 32, channels, taps, taps), normal(rng, 1, channels, 40, 40)
    w, options = np.concatenate([w, -w], 1), {"stride": stride}
    similar = np.concatenate([first, first + normal(rng, *first.shape) / 30], 1)
    filled = normal(rng, *similar.shape)
    filled[..., 9:11, 9:12] = 1e6
    for x in (similar, filled):
        expected = reference.conv(x, w, **options)
        direct = relative_errors(tilefold.conv(x, w, algorithm="direct", **options), expected, 1)
        y = tilefold.Conv(w, algorithm="winograd", **options)(layout(x))
        assert relative_errors(y, expected, 1)[direct < 1e-5].max() < 1e-4


def test_a_masked_fill_of_any_size_stays_out_of_a_weight_gradient(rng):
    for fill in np.geomspace(30, 10_000, 200):
        x, grad_out, end = normal(rng, 2, 32, 97), normal(rng, 2, 9, 95), rng.integers(40, 60)
        x[..., 30:end], grad_out[..., 28:end] = -fill, 0
        expected = reference.conv_backward_weights(grad_out, x, (9, 32, 3))
        gradient = tilefold.conv_backward_weights(grad_out, x, (9, 32, 3), algorithm="winograd")
        assert relative_errors(gradient, expected) < 2e-5


def test_a_weight_gradient_whose_terms_cancel(rng):
    x = np.broadcast_to(normal(rng, 2, 32, 1, 1), (2, 32, 50, 50))
    stripes = (-1) ** np.arange(48) + normal(rng, 2, 32, 48, 48) / 100
    arguments = (stripes.astype(np.float32), x, (32, 32, 3, 3))
    expected = reference.conv_backward_weights(*arguments).ravel()
    assert relative_errors(tilefold.conv_backward_weights(*arguments).ravel(), expected, 0) < 2e-5


@pytest.mark.parametrize("name", ["conv_backward_weights", "conv_transpose_backward_weights"])
def test_a_filter_whose_loss_masks_a_fill_is_accurate(rng, name):
    x, grad_out = normal(rng, 2, 2, 32, 40, 40)
    x[..., 10:20, 10:20], grad_out[:, 0, 9:21, 9:21] = 1e6, 0
    first = np.s_[:, 0] if "transpose" in name else 0
    arguments = (grad_out, x, (32, 32, 3, 3))
    gradient = getattr(tilefold, name)(*arguments, padding=1)[first].ravel()
    assert (
        relative_errors(gradient, getattr(reference, name)(*arguments, padding=1)[first].ravel(), 0)
        < 1e-3
    )


def test_a_blank_window_gives_exactly_the_bias(rng):
    x, w, bias = normal(rng, 1, 32, 26, 26), normal(rng, 32, 32, 3, 3), normal(rng, 32)
    x[..., 9:20, 7:] = 0
    y = tilefold.conv(x, w, bias, padding=1)
    assert (np.moveaxis(y[..., 10:19, 8:], 1, -1) == bias).all()
    assert not is_direct(tilefold.conv, x, w, bias, padding=1)


HANDMADE = {
    "whole": lambda w: np.round(4 * w),
    "binomial": lambda w: np.round(16 * w) / 16,
    "positive": np.abs,
    "negative": lambda w: -np.abs(w),
    "masked": lambda w: w * np.tri(3, dtype=np.float32),
    "differences": lambda w: w - w.mean((2, 3), keepdims=True),
    "one_counts": lambda w: np.concatenate([w[1:], np.ones_like(w[:1])]),
    "one_masked": lambda w: np.concatenate([w[1:], w[:1] * np.tri(3, dtype=np.float32)]),
    "one_input_masked": lambda w: np.concatenate([w[:, 1:], np.tril(w[:, :1])], 1),
}


@pytest.mark.parametrize("kind", HANDMADE)
def test_handmade_weights_give_what_direct_gives(rng, kind):
    x, w = normal(rng, 1, 32, 26, 26), normal(rng, 32, 32, 3, 3)
    made = HANDMADE[kind](w)
    for function, weights, more in [
        (tilefold.conv, made, ()),
        (tilefold.conv_transpose, made.swapaxes(0, 1), ()),
        (tilefold.conv_backward_data, made, (x.shape,)),
    ]:
        assert is_direct(function, x, weights, *more, padding=1)
        assert not is_direct(function, x, w, *more, padding=1)


def test_dead_filters_are_not_taken_for_handmade_ones(rng):
    x, w = normal(rng, 1, 32, 26, 26), normal(rng, 32, 32, 3, 3)
    w[0], w[1], w[:, 2] = 0, np.abs(w[1]) * 1e-30, 0
    assert not is_direct(tilefold.conv, x, w, padding=1)


def test_new_weights_give_what_a_new_layer_gives(rng):
    x, w = normal(rng, 1, 32, 26, 26), normal(rng, 32, 32, 3, 3)
    layer = tilefold.Conv(np.ones_like(w))
    for weights in (w, np.abs(w), w):
        layer.set_weights(weights)
        assert_exact(layer(x), tilefold.conv(x, weights))


def test_a_weight_gradient_of_whole_numbers_is_exact(rng):
    x, grad_out = integers(rng, 2, 4, 32, 26, 26)
    gradient = tilefold.conv_backward_weights(grad_out, x, (32, 32, 3, 3), padding=1)
    assert_exact(gradient, reference.conv_backward_weights(grad_out, x, (32, 32, 3, 3), padding=1))
    assert not is_direct(tilefold.conv_backward_weights, grad_out, x / 3, (32, 32, 3, 3), padding=1)


def tenths(*shape):
    """Equal terms are the worst case for a sum's rounding."""
    return np.full(shape, 0.1, np.float32)


@pytest.mark.parametrize("layout", [np.ascontiguousarray, channels_last])
@pytest.mark.parametrize("size", [(1_000_003,), (1009, 997), (2, 300_007), (101, 103, 107)])
def test_a_long_mean(size, layout):
    x = layout(tenths(1, 3, *size))
    x[0, 2].flat[5] = np.inf
    assert tilefold.avg_pool(x, None).ravel() == pytest.approx([0.1, 0.1, np.inf], rel=2e-6)


def test_the_gradient_of_long_windows():
    window = 10_007
    grad_x = tilefold.avg_pool_backward(
        tenths(1, 1, window), (1, 1, 2 * window - 1), window, stride=1
    )
    assert grad_x[0, 0, window - 1] == pytest.approx(0.1, rel=2e-6)


def test_a_maximum_that_many_windows_share():
    x = np.zeros((1, 1, 41, 41, 41), np.float32)
    x[..., 20, 20, 20] = 1
    grad_x = tilefold.max_pool_backward(tenths(1, 1, 21, 21, 21), x, 21, stride=1)
    assert grad_x[0, 0, 20, 20, 20] == pytest.approx(0.1 * 21**3, rel=2e-6)


@pytest.mark.parametrize("inputs", [2048, 4096])
def test_a_sum_of_middling_length(inputs):
    y = tilefold.conv(tenths(2, inputs, 1), tenths(16, inputs, 1))
    assert y == pytest.approx(0.01 * inputs, rel=2e-5)


@pytest.mark.parametrize(("rows", "outputs"), [(1, 1), (1, 16), (3, 16)])
def test_a_long_dot_product(rows, outputs):
    y = tilefold.conv(tenths(rows, 1 << 20, 1), tenths(outputs, 1 << 20, 1))
    assert y == pytest.approx(0.01 * (1 << 20), rel=1e-5)


@pytest.mark.parametrize(("channels", "groups"), [(1, 1), (4, 1), (4, 4)])
def test_a_weight_gradient_over_many_pixels(channels, groups):
    x, grad_bias = tenths(1, channels, 8_000_000), np.empty(channels, np.float32)
    shape = (channels, channels // groups, 1)
    grad_w = tilefold.conv_backward_weights(x, x, shape, groups=groups, bias_out=grad_bias)
    assert grad_w == pytest.approx(8e4, rel=2e-5)
    assert grad_bias == pytest.approx(8e5, rel=2e-5)
